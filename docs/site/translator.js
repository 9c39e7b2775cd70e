// The translator's form, its tokens and its heads. Text goes in as textContent, never as HTML.
"use strict";

const MODEL_FOLDER = new URL("../bundled/", document.currentScript.src);
const EXAMPLES = ["Die Frau sieht den Hund an.", "Wo ist der Bahnhof?", "Ich habe das Buch gestern gelesen."];
const panel = document.getElementById("translator");
panel.innerHTML = `
  <form>
    <label for="german">One German sentence</label>
    <div class="entry"><input id="german" lang="de" maxlength="1000" autocomplete="off"><button>Translate</button></div>
  </form>
  <div id="examples"></div>
  <p id="status" role="status">The first translation fetches the model, about 8 MB. Your text stays on your device.</p>
  <div id="result" hidden>
    <p id="english" lang="en"></p>
    <p class="hint">Token by token. Choose one to see what else the model considered.</p>
    <div id="tokens"></div>
    <div id="alternatives"></div>
    <p class="hint">Choose an alternative, and the model goes on from there.</p>
    <details><summary>Every head</summary>
      <label>Attention <select id="kind"><option>cross<option>encoder<option>decoder</select></label>
      <p class="hint">A row is a token that reads or, in the decoder, the step that writes it. A column is a token that is read.</p>
      <div id="heads"></div>
    </details>
  </div>`;
const part = id => panel.querySelector(`#${id}`);
let loading, current;

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

async function load() {
  const [config, tokens, weights] = await Promise.all(
    ["config.json", "tokenizer.model", "model.safetensors"].map(async name => {
      const response = await fetch(new URL(name, MODEL_FOLDER));
      if (!response.ok) throw new Error(`${name}: ${response.status}`);
      return response.arrayBuffer();
    }),
  );
  return { tokenizer: new Tokenizer(tokens), model: new Model(JSON.parse(new TextDecoder().decode(config)), weights) };
}

function showAlternatives(run, place) {
  const { probabilities } = run.steps[place];
  [...part("tokens").children].forEach((button, i) => button.setAttribute("aria-pressed", i === place));
  part("alternatives").replaceChildren();
  for (const token of [...probabilities.keys()].sort((a, b) => probabilities[b] - probabilities[a]).slice(0, 5)) {
    const onclick = () => translate(run.text, [...run.steps.slice(0, place).map(step => step.token), token]);
    const row = add(part("alternatives"), "button", "", { onclick });
    add(row, "span", run.label(token));
    add(row, "progress", "", { value: probabilities[token] });
    add(row, "span", `${(100 * probabilities[token]).toFixed(1)}%`);
  }
}

function drawMap(canvas, weights, rows, columns) {
  const cell = Math.min(18, 520 / Math.max(rows.length, columns.length)), margin = cell < 10 ? 0 : 62;
  const [width, height] = [columns, rows].map(labels => margin + cell * labels.length);
  Object.assign(canvas, { width: 2 * width, height: 2 * height }).style.width = `${width}px`;
  const pen = canvas.getContext("2d");
  pen.scale(2, 2);
  weights.forEach((row, i) => row.forEach((weight, j) => {
    pen.fillStyle = `rgba(11, 83, 148, ${0.03 + weight})`;
    pen.fillRect(margin + cell * j, margin + cell * i, cell - 0.5, cell - 0.5);
  }));
  if (!margin) return;
  Object.assign(pen, { fillStyle: "#222", font: "12px system-ui", textBaseline: "middle", textAlign: "right" });
  rows.forEach((label, i) => pen.fillText(label, margin - 4, margin + cell * (i + 0.5), margin - 6));
  pen.rotate(-Math.PI / 2);
  pen.textAlign = "left";
  columns.forEach((label, j) => pen.fillText(label, 4 - margin, margin + cell * (j + 0.5), margin - 6));
}

function showHeads(run) {
  const kind = part("kind").value, source = [...run.ids, END].map(run.label);
  const written = run.steps.map(step => run.label(step.token));
  const [rows, columns] = {
    cross: [written, source], encoder: [source, source], decoder: [written, ["<s>", ...written.slice(0, -1)]],
  }[kind];
  part("heads").replaceChildren();
  run.maps[kind].forEach((heads, layer) => heads.forEach((weights, head) => {
    const figure = add(part("heads"), "figure"), name = `layer ${layer}, head ${head}`;
    add(figure, "figcaption", name);
    drawMap(add(figure, "canvas", "", { role: "img", ariaLabel: `Weights of ${kind} attention, ${name}` }), weights, rows, columns);
  }));
}

async function translate(text, forced = []) {
  const run = (current = { text, steps: [] }), say = message => (part("status").textContent = message);
  if (location.protocol === "file:") {
    return say("A page that is opened from a file may not read the model. In the project's folder, run “python -m http.server -d docs”, and open http://localhost:8000.");
  }
  say("Fetching the model…");
  let tokenizer, model;
  try {
    ({ tokenizer, model } = await (loading ??= load()));
  } catch (error) {
    loading = undefined;
    return say(`The model could not be fetched (${error.message}). Try again.`);
  }
  if (run !== current) return;
  Object.assign(run, { ids: tokenizer.encode(text), maps: model.emptyMaps() });
  run.label = token => tokenizer.pieces[token].replace(/^▁(?=.)/, "");
  const most = model.limits.max_source_length;
  part("result").hidden = !run.ids.length || run.ids.length > most;
  if (part("result").hidden) return say(`That has ${run.ids.length} tokens. Type a sentence of 1 to ${most}.`);
  say("Writing…");
  for (const id of ["tokens", "heads"]) part(id).replaceChildren();
  for (const step of model.write(run.ids, run.maps, forced)) {
    const place = run.steps.push(step) - 1;
    const button = add(part("tokens"), "button", run.label(step.token), { onclick: () => showAlternatives(run, place) });
    add(button, "small", `${Math.round(100 * step.probabilities[step.token])}%`);
    part("english").textContent = tokenizer.decode(run.steps.map(({ token }) => token));
    if (place < forced.length) continue;
    showAlternatives(run, place);
    await new Promise(wake => setTimeout(wake, 180));  // slow enough to watch
    if (run !== current) return;
  }
  const chances = run.steps.map(step => step.probabilities[step.token]);
  showAlternatives(run, chances.indexOf(Math.min(...chances)));
  showHeads(run);
  const several = /\p{L}{3}[.!?]["'“«]? +\p{Lu}/u.test(text);
  say(run.steps.at(-1).token !== END ? "The model did not stop, so its translation was cut off."
    : several ? "Done. That looks like several sentences. They were read as one, so the model may have dropped some."
    : "Done. The token that it was least sure of is selected.");
}

part("german").value = EXAMPLES[0];
for (const text of EXAMPLES) {
  add(part("examples"), "button", text, { lang: "de", onclick: () => translate((part("german").value = text)) });
}
panel.querySelector("details").open = panel.classList.contains("full");
panel.querySelector("form").onsubmit = event => (event.preventDefault(), translate(part("german").value));
part("kind").onchange = () => current?.maps && showHeads(current);
