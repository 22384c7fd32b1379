"use strict";
// Shared by the report and the live viewer. User text reaches the DOM only through append(), as text nodes.

const getElement = (id) => document.getElementById(id);

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

function createHtml(tag, attributes, ...children) {
  const element = document.createElement(tag);
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

function createSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

function createHint(text) {
  return createHtml("p", { class: "hint" }, text);
}

function formatPosition({ geometry, properties }) {
  if (!geometry) return `No position: ${properties.no_position_reason}`;
  const [longitude, latitude] = geometry.coordinates;
  return `${latitude.toFixed(6)}, ${longitude.toFixed(6)} ±\u00a0${properties.uncertainty_m.toFixed(1)}\u00a0m`;
}

// Return the list item of a GeoJSON feature. `times` says when the object was seen.
function createObjectItem(feature, thumbnailUrl, times) {
  const { label, score, track_ids: trackIds, temperature_c: temperature } = feature.properties;
  const details = [`score ${Math.round(100 * score)}\u00a0%`, times];
  if (temperature !== null) details.push(`${temperature.toFixed(1)}\u00a0°C`);
  const text = createHtml(
    "div",
    {},
    createHtml("b", {}, `${label} ${trackIds.join(", ")}`),
    createHtml("p", { class: feature.geometry ? "position" : "position warning" }, formatPosition(feature)),
    createHint(details.join(" · ")),
  );
  return createHtml("article", {}, createHtml("img", thumbnailUrl ? { src: thumbnailUrl, alt: "" } : {}), text);
}
