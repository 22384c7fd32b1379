<?xml version="1.0" encoding="UTF-8"?>
<!-- The default shared-memory segment of Fast DDS is 512 KB, which is smaller than one color image.
     The nodes load this profile unless FASTRTPS_DEFAULT_PROFILES_FILE or FASTDDS_DEFAULT_PROFILES_FILE
     names another. Load it in the camera drivers too, because the publisher's segment size is the limit. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>efvs_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size> <!-- efvs nodes that publish no color image use less. -->
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>efvs_network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="efvs" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>efvs_shared_memory</transport_id>
        <transport_id>efvs_network</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <discovery_config>
          <!-- A process that starts later is often found only by the next announcement, by default 3 s away. -->
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <port>
        <offsetd3>11</offsetd3> <!-- efvs nodes derive this offset from their PID, so a respawned node gets a new port. -->
      </port>
    </rtps>
  </participant>
</profiles>
