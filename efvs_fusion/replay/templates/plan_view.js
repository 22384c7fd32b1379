// The map of the flight's track and the objects. Offsets are meters east and north.

const PLAN_LAYOUT = { width: 580, height: 430, margin: 44 }; // In SVG user units.
const MIN_PLAN_EXTENT_M = 20;

// Return the scale, and the function from an offset to SVG coordinates, that fit all the offsets.
function fitPlanView(offsets) {
  const { width, height, margin } = PLAN_LAYOUT;
  const [east, north] = [0, 1].map((axis) => {
    const values = offsets.map((offset) => offset[axis]);
    const [min, max] = [Math.min(...values), Math.max(...values)];
    return { center: (min + max) / 2, extent: Math.max(max - min, MIN_PLAN_EXTENT_M) };
  });
  const scale = Math.min((width - 2 * margin) / east.extent, (height - 2 * margin) / north.extent);
  const project = ([x, y]) => [width / 2 + scale * (x - east.center), height / 2 - scale * (y - north.center)];
  return { scale, project };
}

function createPlanView(track, features) {
  const { width, height } = PLAN_LAYOUT;
  const located = features.filter(({ offset }) => offset);
  const { scale, project } = fitPlanView([...track, ...located.map(({ offset }) => offset)]);
  const [startX, startY] = project(track[0]);
  const barMeters = 10 ** Math.floor(Math.log10(width / 3 / scale));
  const plan = createSvg(
    "svg",
    { viewBox: `0 0 ${width} ${height}` },
    createSvg("polyline", { class: "track", points: track.map(project).join(" ") }),
    createSvg("circle", { class: "start", cx: startX, cy: startY, r: 4 }),
    createSvg("text", { x: startX + 8, y: startY + 4 }, "start"),
    createSvg("line", { class: "scale", x1: 0, x2: scale * barMeters, y1: height - 2, y2: height - 2 }),
    createSvg("text", { x: 0, y: height - 9 }, `${barMeters} m`),
  );
  for (const feature of located) {
    const { id, label, uncertainty_m: uncertainty } = feature.properties;
    const [cx, cy] = project(feature.offset);
    plan.append(
      createSvg("circle", { class: "uncertainty", cx, cy, r: scale * uncertainty }, createSvg("title", {}, formatPosition(feature))),
      createSvg("circle", { class: "object", cx, cy, r: 2.5 }),
      createSvg("text", { x: cx + 8, y: cy - 8 }, `${label} ${id}`),
    );
  }
  return plan;
}
