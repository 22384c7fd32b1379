// Builds the page from the embedded JSON.

const SERIES_COLORS = ["#4cc9f0", "#ffa94d", "#b197fc", "#5fd38d", "#f783ac", "#e9e26b"];
// The CSS class of each fault level in the data, most severe first.
const LEVEL_CLASSES = { faults: "error", cautions: "warning", notes: "note" };
const IMAGE_NAMES = ["visible", "thermal", "fused"];
const PLOTS = {
  alignment: {
    title: "Alignment (px)",
    hint: "Correction: how far registration moved the thermal image. Error: against the bag's ground truth, if it has one.",
  },
  quality: {
    title: "Quality (average gradient)",
    hint: "The detail in each image, at a reduced size. Noise raises it too.",
  },
  detections: {
    title: "Detections",
    hint: "The number of objects in each frame that the detector examined.",
    minTickStep: 1,
  },
  stages: {
    title: "Stage times (ms)",
    hint: "Wall time of each call, on a logarithmic scale. A network's first call includes its compilation.",
    minTickStep: 1,
    isLogarithmic: true,
  },
};

// In SVG user units.
const CHART_MARGIN = { top: 10, right: 16, bottom: 22 };
const PLOT_LAYOUT = { width: 580, height: 200, leftMargin: 44 };
const TIMELINE_LAYOUT = { width: 1200, leftMargin: 230 };
const TIMELINE_ROW_HEIGHT = 26;

const TIME_TICK_INTERVAL_COUNT = 8;
const VALUE_TICK_INTERVAL_COUNT = 4;
// 100000 is written as 100K, which fits in the left margin.
const TICK_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const SPARSE_SERIES_LENGTH = 40; // A series with fewer points gets a marker on each.

const data = JSON.parse(getElement("data").textContent);
const { summary, moments: snapshots } = data;
const durationSeconds = summary.duration_s || 1;
const objectCount = Object.values(summary.objects).reduce((sum, count) => sum + count, 0);
const cursorUpdaters = []; // For each chart, a function that moves its cursor to a time.

function createTableRow(...texts) {
  return createHtml("tr", {}, ...texts.map((text) => createHtml("td", {}, text)));
}

function formatNumber(number, significantDigits = 4) {
  return String(Number(number.toPrecision(significantDigits)));
}

function formatEntries(valuesByName, unit = "") {
  return Object.entries(valuesByName)
    .map(([name, value]) => `${name} ${value}${unit}`)
    .join(", ");
}

function renderHeader() {
  document.title = `${data.name} - efvs report`;
  getElement("name").append(data.name);
  getElement("remarks").append(...data.remarks.map(createHint));
  getElement("stopped").hidden = !summary.stopped;
  getElement("stopped").append(`Stopped early (${summary.stopped}). This report covers only the processed frames.`);
}

function renderObjects() {
  getElement("objects").hidden = !data.plots.detections;
  const items = data.objects.map((feature) => {
    const times = feature.properties.photo ?? `${feature.times.map((time) => time.toFixed(1)).join(" to ")} s`;
    return createObjectItem(feature, feature.thumbnail, times);
  });
  if (items.length < objectCount) items.push(createHint(`objects.geojson has all ${objectCount} objects.`));
  getElement("objects").querySelector(".object-list").append(...(items.length ? items : ["No object was found."]));
  getElement("plan").append(data.track.length ? createPlanView(data.track, data.objects) : "The recording has no GNSS fix.");
  getElement("plan").nextElementSibling.hidden = !data.track.length;
}

function createTile(title, value, hint, valueClass = "") {
  const valueElement = createHtml("b", { class: valueClass }, value);
  return createHtml("div", { class: "card" }, createHint(title), valueElement, createHint(hint));
}

function createAlignmentTile() {
  const error = summary.alignment_error;
  if (!error) return createTile("Alignment error", "not measured", "needs ground truth or a rig file");
  const hint = `median, against the ${error.against}; ${error.p95_px} px in 95\u00a0% of frames`;
  return createTile("Alignment error", `${error.median_px} px`, hint);
}

function createObjectTile() {
  if (!data.plots.detections) return createTile("Objects", "off", "no detector ran");
  return createTile("Objects", `${objectCount}`, formatEntries(summary.objects) || "nothing found");
}

function createFaultTile() {
  if (!summary.frames_out) return createTile("Faults", "no image", "no frame was output", "error");
  const typeCount = Object.keys(summary.faults_s).length;
  if (!typeCount) return createTile("Faults", "none", "no camera lost or frozen", "success");
  const value = `${typeCount} type${typeCount > 1 ? "s" : ""}`;
  return createTile("Faults", value, formatEntries(summary.faults_s, " s"), "error");
}

function renderTiles() {
  const framesHint = `${summary.frames_out} shown, over ${formatNumber(summary.duration_s, 3)} s`;
  getElement("tiles").append(
    createTile("Frames fused", `${summary.frames_fused} of ${summary.frames_in}`, framesHint),
    createTile("Speed", `${summary.fps} frames/s`, `with ${summary.method}, start-up included`),
    createAlignmentTile(),
    createObjectTile(),
    createFaultTile(),
  );
}

function renderExpectations() {
  const section = getElement("expectations");
  section.hidden = !summary.expectations.length;
  for (const { name, passed, finding: message } of summary.expectations) {
    const row = createTableRow(name, message);
    row.prepend(createHtml("td", { class: passed ? "success" : "error" }, passed ? "passed" : "FAILED"));
    section.querySelector("table").append(row);
  }
}

function createFigure(imageUrls, name) {
  const caption = createHtml("figcaption", {}, name);
  if (imageUrls[name]) return createHtml("figure", {}, createHtml("img", { src: imageUrls[name], alt: name }), caption);
  // A hidden copy of the fused image gives the placeholder the same size.
  const spacer = createHtml("img", { src: imageUrls.fused, alt: "", style: "visibility: hidden; grid-area: 1 / 1" });
  const label = createHtml("b", { style: "grid-area: 1 / 1" }, "camera lost");
  return createHtml("figure", { class: "missing-image" }, spacer, label, caption);
}

// Overlay two images, with a slider for the divider between them. The divider keeps its previous position.
function renderComparison(container, imageUrls, leftName, rightName) {
  const slider = createHtml("input", {
    type: "range",
    step: 0.5,
    value: container.querySelector("input")?.value ?? 50,
    "aria-label": `Divider between ${leftName} and ${rightName}`,
  });
  const figures = [createFigure(imageUrls, leftName), createFigure(imageUrls, rightName)];
  const comparison = createHtml("div", { class: "comparison" }, ...figures, slider);
  const moveDivider = () => comparison.style.setProperty("--divider-x", `${slider.value}%`);
  slider.oninput = moveDivider;
  moveDivider();
  container.replaceChildren(comparison);
}

function renderSelectedSnapshot() {
  const { time, frame, flags: messagesByLevel, images: imageUrls } = snapshots[getElement("snapshot-index").value];
  getElement("snapshot-time").value = `${time.toFixed(2)} s, frame ${frame}`;
  const chips = Object.entries(LEVEL_CLASSES).flatMap(([level, levelClass]) =>
    messagesByLevel[level].map((message) => createHtml("span", { class: `chip ${levelClass}` }, message)),
  );
  getElement("snapshot-faults").replaceChildren(...chips);
  getElement("images").replaceChildren(...IMAGE_NAMES.map((name) => createFigure(imageUrls, name)));
  const leftName = getElement("left-image").value;
  const rightName = getElement("right-image").value;
  renderComparison(getElement("image-comparison"), imageUrls, leftName, rightName);
  renderComparison(getElement("alignment-comparison"), imageUrls, "before", "after");
  for (const updateCursor of cursorUpdaters) updateCursor(time);
}

function renderSnapshots() {
  getElement("snapshots").hidden = !snapshots.length;
  if (!snapshots.length) return;
  for (const [id, defaultName] of Object.entries({ "left-image": "visible", "right-image": "fused" })) {
    const select = getElement(id);
    select.append(...[...IMAGE_NAMES, "display"].map((name) => createHtml("option", {}, name)));
    select.value = defaultName;
    select.oninput = renderSelectedSnapshot;
  }
  const slider = getElement("snapshot-index");
  slider.max = snapshots.length - 1;
  slider.value = Math.floor(snapshots.length / 2);
  slider.oninput = renderSelectedSnapshot;
  renderSelectedSnapshot();
}

// Return ticks from 0 to at least maxValue, with a step of 1, 2 or 5 times a power of ten.
function computeTicks(maxValue, maxIntervalCount, minStep = 0) {
  const powerOfTen = 10 ** Math.floor(Math.log10(maxValue / maxIntervalCount));
  const minRange = maxValue * 0.999; // Tolerates rounding error.
  const factor = [1, 2, 5, 10].find((candidate) => candidate * powerOfTen * maxIntervalCount >= minRange);
  const step = Math.max(minStep, powerOfTen * factor);
  return Array.from({ length: Math.ceil(maxValue / step) + 1 }, (_, index) => index * step);
}

// Return an SVG chart with a time axis and a cursor. A click on it selects the nearest snapshot.
function createTimeChart({ width, height, leftMargin }) {
  const timeToX = (time) => leftMargin + (time / durationSeconds) * (width - leftMargin - CHART_MARGIN.right);
  const axisY = height - CHART_MARGIN.bottom;
  const chart = createSvg("svg", { viewBox: `0 0 ${width} ${height}` });
  const timeTicks = computeTicks(durationSeconds, TIME_TICK_INTERVAL_COUNT).filter((time) => time <= durationSeconds);
  for (const time of timeTicks) {
    const x = timeToX(time);
    chart.append(createSvg("line", { class: "grid", x1: x, x2: x, y1: 0, y2: axisY }));
    chart.append(createSvg("text", { x, y: height - 5, "text-anchor": "middle" }, `${formatNumber(time, 6)} s`));
  }
  if (snapshots.length) {
    const cursor = chart.appendChild(createSvg("line", { class: "cursor", y1: 0, y2: axisY }));
    cursorUpdaters.push((time) => setAttributes(cursor, { x1: timeToX(time), x2: timeToX(time) }));
    chart.onclick = (event) => {
      const bounds = chart.getBoundingClientRect();
      const clickX = ((event.clientX - bounds.left) / bounds.width) * width;
      const distances = snapshots.map(({ time }) => Math.abs(timeToX(time) - clickX));
      getElement("snapshot-index").value = distances.indexOf(Math.min(...distances));
      renderSelectedSnapshot();
    };
  }
  return { chart, timeToX, axisY };
}

function renderTimeline() {
  const rows = Object.keys(LEVEL_CLASSES).flatMap((level) => data.timeline.filter((row) => row.level === level));
  if (!rows.length) {
    getElement("timeline").append("No frame had a fault or a warning.");
    return;
  }
  const height = TIMELINE_ROW_HEIGHT * rows.length + CHART_MARGIN.bottom + 2;
  const { chart, timeToX } = createTimeChart({ ...TIMELINE_LAYOUT, height });
  rows.forEach(({ level, name, spans: intervals, seconds }, rowIndex) => {
    const rowY = TIMELINE_ROW_HEIGHT * rowIndex;
    chart.append(createSvg("text", { x: 0, y: rowY + 17 }, `${name}, ${formatNumber(seconds, 3)} s`));
    for (const [start, end] of intervals) {
      const width = Math.max(timeToX(end) - timeToX(start), 2);
      const geometry = { x: timeToX(start), y: rowY + 5, width, height: 16, rx: 2 };
      const tooltip = createSvg("title", {}, `${name}: ${start.toFixed(2)} to ${end.toFixed(2)} s`);
      chart.append(createSvg("rect", { class: LEVEL_CLASSES[level], fill: "currentColor", ...geometry }, tooltip));
    }
  });
  getElement("timeline").append(chart);
}

// Each point is a bin of frames: the line joins their means, and the shaded band extends to their maxima.
function createSeriesElements(points, color, timeToX, valueToY) {
  const meanVertices = points.map(([time, mean]) => [timeToX(time), valueToY(mean)]);
  const maxVertices = points.map(([time, , max]) => [timeToX(time), valueToY(max)]);
  const bandVertices = [...maxVertices, ...[...meanVertices].reverse()];
  const lineStyle = { fill: "none", stroke: color, "stroke-width": 1.8, "stroke-linejoin": "round" };
  const markerVertices = points.length < SPARSE_SERIES_LENGTH ? meanVertices : [];
  return [
    createSvg("polygon", { points: bandVertices.join(" "), fill: color, opacity: 0.25 }),
    createSvg("polyline", { points: meanVertices.join(" "), ...lineStyle }),
    ...markerVertices.map(([cx, cy]) => createSvg("circle", { cx, cy, r: 2.5, fill: color })),
  ];
}

// Return the legend and the chart.
function createPlot(seriesList, { isLogarithmic = false, minTickStep = 0 }) {
  const { chart, timeToX, axisY } = createTimeChart(PLOT_LAYOUT);
  const maxValue = Math.max(...seriesList.flatMap(({ points }) => points.map(([, , max]) => max))) || 1;
  const scaleValue = (value) => (isLogarithmic ? Math.log10(Math.max(value, 1)) : value);
  const ticks = computeTicks(scaleValue(maxValue) || 1, VALUE_TICK_INTERVAL_COUNT, minTickStep);
  const scaledToY = (scaledValue) => axisY - (scaledValue / ticks.at(-1)) * (axisY - CHART_MARGIN.top);
  const valueToY = (value) => scaledToY(scaleValue(value));
  for (const tick of ticks) {
    const y = scaledToY(tick);
    const label = TICK_FORMAT.format(isLogarithmic ? 10 ** tick : tick);
    chart.append(createSvg("line", { class: "grid", x1: timeToX(0), x2: timeToX(durationSeconds), y1: y, y2: y }));
    chart.append(createSvg("text", { x: timeToX(0) - 6, y: y + 4, "text-anchor": "end" }, label));
  }
  const legend = createHtml("div", { class: "legend" });
  seriesList.forEach(({ name, points }, index) => {
    const color = SERIES_COLORS[index];
    chart.append(...createSeriesElements(points, color, timeToX, valueToY));
    legend.append(createHtml("span", { style: `color: ${color}` }, `● ${name}`));
  });
  return [legend, chart];
}

function renderPlots() {
  for (const [key, { title, hint, ...axisOptions }] of Object.entries(PLOTS)) {
    const seriesList = (data.plots[key] ?? []).filter(({ points }) => points.length).slice(0, SERIES_COLORS.length);
    const content = seriesList.length ? createPlot(seriesList, axisOptions) : ["Nothing was measured."];
    const card = createHtml("div", { class: "card" }, ...content);
    getElement("plots").append(createHtml("div", {}, createHtml("h2", {}, title), card, createHint(hint)));
  }
}

// A vector takes one line, and a matrix one line for each row.
function formatSettingValue(value) {
  if (Array.isArray(value)) return value.map(formatSettingValue).join(Array.isArray(value[0]) ? "\n" : "   ");
  if (typeof value === "number") return formatNumber(value, 6);
  return value === "" ? '""' : String(value);
}

// Flatten nested objects into table rows with dotted names.
function createSettingRows(values, prefix = "") {
  return Object.entries(values).flatMap(([name, value]) =>
    value?.constructor === Object
      ? createSettingRows(value, `${prefix}${name}.`)
      : [createTableRow(prefix + name, formatSettingValue(value))],
  );
}

function renderSettings() {
  const [leftColumn, rightColumn] = getElement("settings").children;
  for (const [title, values] of Object.entries(data.settings)) {
    const table = createHtml("table", {}, ...createSettingRows(values));
    const column = title === "Config" ? rightColumn : leftColumn;
    column.append(createHtml("section", {}, createHtml("h2", {}, title), table));
  }
}

renderHeader();
renderObjects();
renderTiles();
renderExpectations();
renderTimeline();
renderPlots();
renderSnapshots(); // After the charts, because it positions their cursors.
renderSettings();
