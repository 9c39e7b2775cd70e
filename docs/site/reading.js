// From what the reader typed to sentences that the model can take, or to the reason why it cannot.
"use strict";

const MODEL_FOLDER = new URL("../bundled/", document.currentScript.src);
const MEANINGS = {
  "Die Frau sieht den Hund an.": "The woman looks at the dog.",
  "Wo ist der Bahnhof?": "Where is the train station?",
  "Ich habe das Buch gestern gelesen.": "I read the book yesterday.",
};
const EXAMPLES = Object.keys(MEANINGS);
const FORM = `
  <form class="entry">
    <label for="german">German <small>Enter translates. Shift+Enter starts a new line.</small></label>
    <textarea id="german" lang="de" rows="2" autocomplete="off" spellcheck="false"></textarea><button>Translate</button>
  </form>`;
const MOST_CHARACTERS = 1000;
let loading;

class Refusal extends Error {}

async function fetchModel() {
  const [config, tokens, weights] = await Promise.all(
    ["config.json", "tokenizer.model", "model.safetensors"].map(async name => {
      const response = await fetch(new URL(name, MODEL_FOLDER));
      if (!response.ok) throw new Error(`${name}: ${response.status}`);
      return response.arrayBuffer();
    }),
  );
  return { tokenizer: new Tokenizer(tokens), model: new Model(JSON.parse(new TextDecoder().decode(config)), weights) };
}

async function load() {
  if (location.protocol === "file:") {
    throw new Refusal("Browsers don't let a page that was opened from a file load the model. In the project's folder, run “python -m http.server -d docs”, and open http://localhost:8000.");
  }
  return (loading ??= fetchModel().catch(error => {
    loading = undefined;
    throw new Refusal(`The model could not be downloaded (${error.message}). Try again.`);
  }));
}

// Brings the form and the examples inside `parent` to life. `submit` gets the text.
function connectForm(parent, submit) {
  const box = parent.querySelector("#german");
  box.form.onsubmit = event => (event.preventDefault(), submit(box.value));
  box.onkeydown = event => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) box.form.onsubmit(event);
  };
  for (const text of EXAMPLES) {
    const button = add(parent.querySelector("#examples"), "button", text, { lang: "de", onclick: () => submit((box.value = text)) });
    add(button, "small", MEANINGS[text], { lang: "en" });
  }
}

const COSTS = Object.fromEntries(Object.entries(TRIGRAMS).map(([language, groups]) => [
  language, new Map(Object.entries(groups).flatMap(([cost, joined]) => joined.match(/.../gu).map(trigram => [trigram, Number(cost)]))),
]));
const UNSEEN_COST = 15, FOREIGN_COST = 10;  // A trigram of German text costs about 7.

// Naive Bayes on letter trigrams: the log of how much likelier a text is as English than as German,
// and of how much less likely it is than foreign text usually is.
function evidence(text) {
  const words = text.toLowerCase().replace(/x\d+/g, "").match(/\p{L}+(?:'\p{L}+)?/gu) ?? [];
  const trigrams = words.flatMap(word => range(word.length).map(i => ` ${word} `.slice(i, i + 3)));
  const [german, english] = [COSTS.de, COSTS.en].map(costs => sum(trigrams.map(trigram => costs.get(trigram) ?? UNSEEN_COST)));
  return { english: german - english, other: german - FOREIGN_COST * trigrams.length };
}

// The limits were chosen on Tatoeba's validation sentences.
const looksGerman = text => evidence(text).english <= 1 && evidence(text).other <= 8;
const isClearlyEnglish = text => evidence(text).english > 20;

// The text's lines, the sentences that the model gets, and what the reader should know about them.
async function read(typed) {
  if (typed.length > MOST_CHARACTERS) throw new Refusal(`Your text has ${typed.length} characters, but this page accepts at most ${MOST_CHARACTERS}.`);
  if (!/[\p{L}\p{N}]/u.test(typed)) throw new Refusal("Type a German sentence.");
  const { tokenizer, model } = await load(), most = model.limits.max_source_length, notes = new Set();
  const lines = typed.split(/\r\n|[\n\r\u2028\u2029]/).map(line => splitLine(line, tokenizer, notes));
  const odd = lines.findIndex(line => !looksGerman(line.sentences.map(({ text }) => text).join(" ")));
  const foreign = odd < 0 ? "" : `This model reads only German, and ${lines.length > 1 ? `line ${odd + 1}` : "this"} does not look like German.`;
  for (const sentence of lines.flatMap(line => line.sentences).filter(({ text }) => !foreign && isClearlyEnglish(text))) {
    notes.add(`This model reads only German, so “${sentence.text}” was left unchanged.`);
    Object.assign(sentence, verbatim(sentence.typed));
  }
  const sentences = lines.flatMap(line => line.sentences).filter(({ text }) => text);
  for (const sentence of sentences) sentence.ids = tokenizer.encode(sentence.text);
  const long = sentences.find(({ ids }) => ids.length > most);
  if (long) throw new Refusal(`That sentence has ${long.ids.length} tokens, but the model accepts at most ${most}.`);
  return { tokenizer, model, lines, sentences, foreign, notes: [...notes] };
}

// What the placeholders of a sentence stand for.
const legend = ({ kept }) => kept.map((one, i) => `X${i + 1} stands for ${shown(one)}`).join("; ");

// What may be wrong with a translation, as far as can be seen without knowing German.
function warnings(sentence, english, steps) {
  return [
    ...lost(sentence, english).map(part => `Check ${part}: the model did not copy it.`),
    ...(steps.at(-1).token === END ? [] : ["The model did not stop, so its translation was cut off."]),
  ];
}
