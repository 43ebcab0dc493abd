"use strict";
const root = document.documentElement;
const charts = [...document.querySelectorAll(".chart")];
const drawn = new Set();

const variable = (name) => getComputedStyle(root).getPropertyValue(name).trim();
const frameOf = (chart) => Number(chart.querySelector(".picker")?.value ?? 0);

function painted(key, value) {
  const isColour = typeof value === "string" && value.startsWith("var(");
  return isColour ? variable(value.slice(4, -1)) : value;
}

function styledAxis(axis) {
  return {
    gridcolor: variable("--rule"),
    zeroline: false,
    automargin: true,
    fixedrange: true, // Dragging a chart on a phone should scroll the page.
    ...axis,
  };
}

function figureOf(pane, frame) {
  return JSON.parse(pane.querySelectorAll("script")[frame].textContent, painted);
}

// Adds another run's two curves, and widens the axes to hold both runs.
function overlay({ data, layout }, other) {
  for (const [at, colour] of ["--green", "--pink"].entries()) {
    const trace = other.data[at];
    const line = { ...trace.line, color: variable(colour) };
    data.push({ ...trace, line, fill: "none", name: `the other run, ${trace.name}` });
  }
  for (const axis of ["xaxis", "yaxis"]) {
    const ends = [...(layout[axis].range ?? []), ...(other.layout[axis].range ?? [])];
    if (ends.length) layout[axis].range = [Math.min(...ends), Math.max(...ends)];
  }
}

function showOtherFacts(chart, other) {
  const compared = chart.querySelector(".compared");
  compared.hidden = !other;
  if (!other) return;
  const facts = chart.querySelector(`figcaption [data-frame="${other}"] .facts`);
  compared.querySelector("h3").textContent = `The other run: ${chart.querySelector(".other").selectedOptions[0].text}`;
  compared.querySelector(".facts").replaceWith(facts.cloneNode(true));
}

function draw(chart) {
  const other = chart.querySelector(".other")?.value;
  for (const pane of chart.querySelectorAll(".pane")) {
    const figure = figureOf(pane, frameOf(chart));
    if (other) overlay(figure, figureOf(pane, other));
    if (other !== undefined) {
      const highest = figure.layout.yaxis.range?.[1];
      const leaves = figure.data.slice(-2).some((trace) => trace.y.some((loss) => loss > highest));
      chart.querySelector(".overlaid").hidden = !other;
      chart.querySelector(".beyond").hidden = !leaves;
      showOtherFacts(chart, other);
    }
    drawPlot(pane.querySelector(".plot"), figure);
  }
  drawn.add(chart);
}

function drawPlot(plot, { data, layout }) {
  const styled = {
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: variable("--card"),
    plot_bgcolor: variable("--card"),
    font: { family: getComputedStyle(plot).fontFamily, size: 12, color: variable("--muted") },
    showlegend: false,
    hoverlabel: { namelength: -1 },
    xaxis: { ...styledAxis(layout.xaxis), showgrid: false, ticks: "outside", tickcolor: variable("--rule") },
    yaxis: styledAxis(layout.yaxis),
  };
  Plotly.react(plot, data, styled, { displayModeBar: false });
}

function showFrame(chart) {
  for (const part of chart.querySelectorAll("[data-frame]")) {
    part.hidden = Number(part.dataset.frame) !== frameOf(chart);
  }
  const label = chart.querySelector(".control b:not([hidden])");
  if (label) chart.querySelector("input").ariaValueText = label.textContent;
  draw(chart);
}

function setPrinting(printing) {
  root.classList.toggle("printing", printing);
  for (const folded of document.querySelectorAll("details")) {
    if (printing) folded.dataset.wasOpen = folded.open;
    folded.open = printing || folded.dataset.wasOpen === "true";
  }
  charts.forEach(draw);
}

// Drawing is the slow part of opening the page, so each chart waits until it is nearly in view.
const nearView = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting && !drawn.has(target)) showFrame(target);
    }
  },
  { rootMargin: "300px" },
);
for (const chart of charts) {
  nearView.observe(chart);
  chart.addEventListener("input", () => showFrame(chart));
}

// Selecting and copying works in a file and in a notebook's frame, where the clipboard API may not.
for (const button of document.querySelectorAll(".code button")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// A notebook's frame would follow a link to its host's address.
for (const link of window === top ? [] : document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
    document.querySelector(link.hash).focus({ preventScroll: true });
  });
}

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => drawn.forEach(draw), 150);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawn.forEach(draw));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
