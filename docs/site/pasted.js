// Takes pasted text apart for the model, and puts its translation together. Each function is the twin
// of one in the library's `text` or `translation.lines`, where the reasons are given.
"use strict";

const HOLE = "\ufffe", NO_SPACE = "\uffff", HOLES = /\ufffe+/g;
const matches = (name, text) => [...text.matchAll(pattern(name))];
const has = (name, text) => text.search(pattern(name)) >= 0;
const spanOf = (match, kind) => ({ start: match.index, end: match.index + match[0].length, kind });
const overwrite = (text, start, part) => text.slice(0, start) + part + text.slice(start + part.length);
const isAlphanumeric = (character = "") => /[\p{L}\p{N}]/u.test(character);
const capitalized = text => text.replace(/\p{L}/u, letter => [...letter.toUpperCase()][0]);

function isHostOrFile(name) {
  const ending = name.split(".").at(-1);
  return has("surely_a_host", name) || (ENDINGS.includes(ending.toLowerCase()) && !/^\p{Lu}\P{Lu}*$/u.test(ending));
}

function keptSpans(text) {
  const found = [
    ...matches("markup", text).map(match => spanOf(match, match.groups.slot ? "slot" : "tag")),
    ...matches("emoji", text).map(match => spanOf(match, "emoji")),
    ...matches("address", text).filter(({ groups: { host } }) => !host || isHostOrFile(host)).map(match => spanOf(match, "address")),
    ...matches("name", text).filter(([name]) => !has("ordinary_number", name)).map(match => spanOf(match, "name")),
  ];
  const spans = [];
  for (const span of found.sort((a, b) => a.start - b.start)) {
    const last = spans.at(-1);
    if (!last || span.start > last.end) spans.push(span);
    else Object.assign(last, { end: Math.max(last.end, span.end), kind: span.start === last.end && span.kind !== last.kind ? "slot" : last.kind });
  }
  return spans;
}

const gaps = (text, spans) => [0, ...spans.map(span => span.end)].map((end, i) => text.slice(end, spans[i]?.start));
const hasWords = text => /\p{L}/u.test(gaps(text, keptSpans(text)).join(""));

function cleanAroundSpans(text) {
  const spans = keptSpans(text), cleaned = plain(gaps(text, spans).join("\ue000")).split("\ue000");
  return cleaned.map((gap, i) => gap + (spans[i] ? text.slice(spans[i].start, spans[i].end) : "")).join("");
}

function convertQuantities(text) {
  let converted = text.replace(pattern("quantity_with_decimal_comma"), quantity => quantity.replace(/[.,]/g, mark => (mark === "." ? "," : ".")));
  for (const { start, end, kind } of keptSpans(text)) {
    if (kind !== "name") converted = overwrite(converted, start, text.slice(start, end));
  }
  return converted;
}

function splitEdges(line) {
  if (!hasWords(line)) return [line.trim() && line, "", ""];
  const marks = line.replace(pattern("html_tag"), tag => "|".repeat(tag.length));
  const start = matches("line_opening", marks)[0][0].length;
  const end = line.length - matches("line_closing", marks.slice(start))[0][1].length;
  return [line.slice(0, start), line.slice(start, end), line.slice(end)];
}

function enclosed(text) {
  for (const { start, end, kind } of keptSpans(text)) {
    if (end - start > 1) text = overwrite(text, start, (kind === "tag" ? "*" : "x").repeat(end - start));
  }
  return matches("enclosed", text).map(match => spanOf(match));
}

function withClearBoundaries(text) {
  let copy = text;
  const fill = (start, end, first, rest = first) => (copy = overwrite(copy, start, first.padEnd(end - start, rest)));
  for (const { start, end, kind } of keptSpans(text)) {
    if (kind === "tag" && /[.!?]/.test(text[start - 1] ?? "")) fill(start, end, "!");
    else if (kind !== "emoji") fill(start, end, "Aa".slice(0, end - start), "a");
    else if (start && /^ \p{Lu}/u.test(text.slice(end))) fill(start, end, "!");
  }
  for (const { index } of matches("ordinal_dot", text)) fill(index, index + 1, "a");
  const careless = /^\p{Ll}|^\P{Lu}*$/u.test(text);
  for (const { index, 0: first } of matches(careless ? "careless_start" : "start_after_word", text)) {
    fill(index, index + 1, /\d/.test(first) ? "A" : first.toUpperCase()[0]);
  }
  const ends = matches("enclosed_end", text).map(match => match.index);
  for (const span of enclosed(text)) {
    const start = Math.max(span.start - 1, 0), end = Math.min(span.end + 1, text.length);
    fill(start, end, "A", "a");
    if (ends.includes(end)) fill(end - 1, end, "!");
  }
  return copy;
}

// The library knows German abbreviations. The browser cuts at every dot before a capital, also in "Dr. Weber".
const ABBREVIATION = /(?<![\p{L}\d:,'])(?:[b-zäöü]|[b-df-hj-np-tv-xz]+|ca|prof|usw|evtl|inkl|mio|sog|etc|tel)\.(?= $)/iu;
const MONTH = /^(?:Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember)(?!\p{L})/u;

// The sentences of a line. Where a cut is uncertain, `notes` gets a message.
function splitSentences(text, notes) {
  const cuts = [];
  let previous = "";
  for (const { segment, index } of new Intl.Segmenter("de", { granularity: "sentence" }).segment(withClearBoundaries(text))) {
    const doubt = previous.match(ABBREVIATION);
    if (doubt) notes.add(`This page cannot tell whether “${doubt}” ends a sentence, so it did not split the text there.`);
    else if (!(/\d\. $/.test(previous) && MONTH.test(segment))) cuts.push(index);
    previous = segment;
  }
  return cuts.map((cut, i) => text.slice(cut, cuts[i + 1]).trim()).filter(Boolean);
}

function nestedSentences(text, notes) {
  return splitSentences(text, notes).map(sentence => {
    const spans = enclosed(sentence), inside = spans.map(({ start, end }) => nestedSentences(sentence.slice(start, end), notes));
    const outer = gaps(sentence, spans).map((gap, i) => gap + HOLE.repeat(inside[i]?.length ?? 0)).join("");
    return [outer, ...inside.flat(2)];
  });
}

function withPlaceholders(text, spans) {
  const placeholder = ({ start, end, kind }, i) => {
    const before = text[start - 1] ?? "", span = text.slice(start, end);
    const left = isAlphanumeric(before) || (kind === "tag" && before.trim()) ? " " : "", right = isAlphanumeric(text[end]) ? " " : "";
    return left + (matches("quotation", span)[0]?.[0] === span ? span : HOLE).replace(HOLES, `X${i + 1}`) + right;
  };
  return gaps(text, spans).map((gap, i) => gap + (spans[i] ? placeholder(spans[i], i) : "")).join("").trim();
}

function edges(sentence) {
  const spans = keptSpans(sentence), [first, last] = [spans[0], spans.at(-1)], isMark = span => ["emoji", "tag"].includes(span.kind);
  const isAWord = first?.kind === "emoji" && /^\s*\p{Ll}/u.test(sentence.slice(first.end));
  const start = first?.start === 0 && isMark(first) && !isAWord ? first.end : 0;
  const stop = last?.end === sentence.length && isMark(last) ? last.start : sentence.length;
  return [start, matches("final_brackets", sentence)[0]?.index ?? stop];
}

const verbatim = before => ({ text: "", before, after: "", kept: [], numbers: [] });

function masked(sentence, inner) {
  const whole = convertQuantities(sentence);
  if (!hasWords(sentence)) return verbatim(whole);
  const [start, stop] = edges(sentence), text = sentence.slice(start, stop), converted = whole.slice(start, stop);
  const spans = keptSpans(text), glue = (kind, neighbor = "") => (kind === "tag" && neighbor.trim() ? NO_SPACE : "");
  const isPart = (inner || stop < whole.length || text.slice(-2).includes(HOLE)) && !/[.!?]\s*$/.test(text);
  return {
    typed: sentence,
    text: withPlaceholders(text, spans),
    before: start ? whole.slice(0, start) + glue("tag", text[0]) : "",
    after: stop < whole.length ? glue("tag", text.at(-1)) + whole.slice(stop) : "",
    kept: spans.map(({ start, end, kind }) => ({
      original: glue(kind, text[start - 1]) + converted.slice(start, end) + glue(kind, text[end]),
      ordered: ["tag", "slot"].includes(kind),
    })),
    numbers: matches("number", withPlaceholders(converted, spans)).map(([number]) => number),
    noPeriod: isPart,
    continues: inner && isPart && /^\s*\p{Ll}/u.test(text),
  };
}

// The translation with each number spelled by rule, and the numbers that it lacks.
function respellNumbers({ numbers }, translation) {
  const waiting = [...numbers], digits = number => number.replace(/\P{Nd}/gu, ""), isSigned = number => /^\P{Nd}/u.test(number);
  const respelled = translation.replace(pattern("number"), (copy, minus = "") => {
    const place = waiting.findIndex(number => digits(number) === digits(copy));
    const spelling = numbers.find(number => digits(number) === digits(copy)) ?? copy;
    if (place < 0 || (isSigned(waiting[place]) && !minus)) return minus + spelling.replace(/^\P{Nd}+/u, "");
    const [number] = waiting.splice(place, 1);
    return isSigned(number) ? number : minus + number;
  });
  return [respelled, waiting];
}

const placedIn = translation => matches("placeholder", translation).map(match => match.groups.number - 1);

function restore(sentence, translation) {
  const { kept } = sentence, missing = new Set(kept.keys()), placed = placedIn(translation);
  const spare = [...missing].filter(place => !placed.includes(place)), inOrder = kept.filter(one => one.ordered);
  const take = place => (missing.delete(place), kept[place].ordered ? inOrder.shift() : kept[place]).original;
  const fill = (copy, space, opening, number, closing = "", inside = "", outside = "", index, whole) => {
    const place = missing.has(number - 1) ? number - 1 : spare.shift(), following = whole[index + copy.length];
    let original = place === undefined ? "" : take(place);
    if (!original.includes(HOLE)) original = opening + original + closing;
    else if (inside && /["'”’]$/.test(original)) original = original.slice(0, -1) + inside + original.at(-1);
    else original += inside + outside;
    if (following === ".") original = original.replace(/\.$/, "");
    return (space + original).trimEnd() + (isAlphanumeric(following) ? " " : "");
  };
  let [restored] = respellNumbers(sentence, translation);
  if (kept.length) restored = restored.replace(pattern("placeholder"), fill);
  if (sentence.noPeriod && restored.at(-3) !== ".") restored = restored.replace(/\.$/, "");
  return [sentence.before, restored.trim(), ...[...missing].map(take), sentence.after].filter(Boolean).join(" ").replace(/ ?\uffff+ ?/g, "");
}

const shown = ({ original }) => original.replaceAll(NO_SPACE, "").replace(HOLES, "...");

function lost(sentence, translation) {
  const placed = placedIn(translation), { kept } = sentence;
  const spans = kept.filter((_, place) => !placed.includes(place));
  return [...spans.map(shown), ...respellNumbers(sentence, translation)[1]];
}

function usualSpelling(word, tokenizer) {
  const lower = [word.toLowerCase(), word.toLowerCase().replaceAll("ss", "ß")];
  const forms = [...lower, ...lower.map(capitalized), word].map(form => ({ form, ids: tokenizer.encode(form) }));
  return forms.sort((a, b) => a.ids.length - b.ids.length || sum(a.ids) - sum(b.ids))[0].form;
}

function restoreCase(sentence, tokenizer) {
  if (/\p{Ll}/u.test(sentence.text.replaceAll("ß", "")) || !/\p{Lu}/u.test(sentence.text)) return sentence;
  return { ...sentence, text: capitalized(sentence.text.replace(pattern("whole_word"), word => usualSpelling(word, tokenizer))) };
}

function splitLine(line, tokenizer, notes) {
  const [opening, text, closing] = splitEdges(line.replace(HOLES, ""));
  const groups = nestedSentences(cleanAroundSpans(text), notes);
  const sentences = groups.flatMap(group => group.map((one, i) => restoreCase(masked(one, i > 0), tokenizer)));
  return { opening: convertQuantities(opening), sentences, closing };
}

// What the model has generated for a sentence so far, with its placeholders.
function generated({ steps = [], text, continues }, tokenizer) {
  const english = tokenizer.decode(steps.map(step => step.token)).replace(HOLES, ""), copied = text.match(pattern("whole_word")) ?? [];
  return continues ? english.replace(pattern("first_word"), word => (copied.includes(word) ? word : usualSpelling(word, tokenizer))) : english;
}

function joinLine({ opening, sentences, closing }, tokenizer) {
  const waiting = sentences.map(sentence => restore(sentence, generated(sentence, tokenizer)));
  const fill = (_, holes, inside = "") => {
    const inner = filled(holes.length);
    return /[.,!?]$/.test(inner) ? inner : inner + inside;
  };
  const filled = count => {
    const parts = [];
    while (parts.length < count && waiting.length) parts.push(waiting.shift().replace(pattern("holes"), fill));
    return parts.filter(Boolean).join(" ");
  };
  return opening + filled(Infinity) + closing;
}
