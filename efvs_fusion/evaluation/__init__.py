"""Quality metrics and evaluation protocols for fusion, registration and detection."""
