// Pictures of numbers. Text goes in as textContent, never as HTML.
"use strict";

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

const decimals = (number, places = 2) => (number === -Infinity ? "−∞" : number.toFixed(places).replace("-", "−"));
const percent = (share, places = 0) => `${(100 * share).toFixed(places)}%`;
const likeliest = (probabilities, count) => [...probabilities.keys()].sort((a, b) => probabilities[b] - probabilities[a]).slice(0, count);
const extent = rows => largest(rows.map(row => largest(row.map(number => (isFinite(number) ? Math.abs(number) : 0))))) || 1;
const tint = number => (number < 0 ? [224, 120, 0] : [30, 125, 215]);  // both show in both themes

// A pixel for each number, which the style sheet stretches. Full color stands for `scale`.
function pixels(parent, rows, scale) {
  const width = rows.at(-1).length, image = new ImageData(width, rows.length);
  rows.forEach((row, i) => row.forEach((number, j) => image.data.set([...tint(number), (255 * Math.abs(number)) / scale], 4 * (i * width + j))));
  const canvas = add(parent, "canvas", "", { width, height: rows.length, ariaHidden: true });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// A vector as a strip of colors, which unfolds into its numbers.
function strip(parent, vector, scale, label) {
  const fold = add(parent, "details", "", { className: "strip" }), summary = add(fold, "summary");
  pixels(summary, [vector], scale);
  const texts = [...vector].map(number => decimals(number));
  add(summary, "span", label ?? `${texts.slice(0, 3).join("  ")} …  length ${decimals(Math.hypot(...vector), 1)}`);
  add(fold, "p", texts.join("  "), { className: "numbers" });
}

// A table with a token at the head of each row and column, and tinted numbers.
function grid(parent, matrix, rows, columns, followed) {
  const table = add(scrolling(parent), "table", "", { className: "tinted" }), top = add(table, "tr"), scale = extent(matrix);
  add(top, "td");
  for (const label of columns) add(top, "th", label, { scope: "col" });
  matrix.forEach((numbers, i) => {
    const row = add(table, "tr", "", { className: i === followed ? "followed" : "" });
    add(row, "th", rows[i], { scope: "row" });
    for (const number of numbers) {
      const strength = isFinite(number) ? (0.5 * Math.abs(number)) / scale : 0;
      add(row, "td", decimals(number), { className: "numbers" }).style.background = `rgba(${tint(number)}, ${strength})`;
    }
  });
}

// Weights as colors alone. A long sentence scrolls, and its labels stay in view.
function heatMap(parent, weights, rows, columns) {
  const map = add(scrolling(parent), "div", "", { className: "map" });
  for (const [className, labels] of Object.entries({ columns, rows })) {
    const edge = add(map, "div", "", { className });
    for (const label of labels) add(edge, "span", label);
  }
  pixels(map, weights, 1);
}

function bar(row, label, probability) {
  row.className = "bar";
  add(row, "span", label);
  add(row, "progress", "", { value: probability, ariaHidden: true });
  add(row, "span", percent(probability, 1), { className: "numbers" });
}

function scrolling(parent) {
  return cueWhenWide(add(parent, "div", "", { className: "scrolling" }));
}
