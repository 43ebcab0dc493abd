"use strict";
const root = document.documentElement;
const charts = [...document.querySelectorAll(".chart")];
const drawn = new Set();

const variable = (name) => getComputedStyle(root).getPropertyValue(name).trim();
const frameOf = (chart) => chart.querySelector("input, select")?.value ?? "0";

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
    title: { ...axis.title, standoff: 8 },
  };
}

function draw(chart) {
  const plot = chart.querySelector(".plot");
  const source = chart.querySelectorAll("script")[frameOf(chart)];
  const { data, layout } = JSON.parse(source.textContent, painted);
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
  drawn.add(chart);
}

function showFrame(chart) {
  for (const part of chart.querySelectorAll("[data-frame]")) {
    part.hidden = part.dataset.frame !== frameOf(chart);
  }
  const label = chart.querySelector(".control b:not([hidden])");
  if (label) chart.querySelector("input").ariaValueText = label.textContent;
  draw(chart);
}

function setPrinting(printing) {
  root.classList.toggle("printing", printing);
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

// A notebook's frame would follow a link to its host's address.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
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
