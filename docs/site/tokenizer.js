// Text to ids and back, as the library's `plain` and `BpeTokenizer` do it.
"use strict";

const [PAD, START, END] = [0, 1, 2];
const SPACES = /[\p{White_Space}\x1c-\x1f]+/gu;
const compiled = {};

// An entry of the library's table of patterns, which the site's build copies to patterns.js.
const pattern = name => (compiled[name] ??= new RegExp(PATTERNS[name].replaceAll("\\d", "\\p{Nd}"), "gu"));

function normalise(text) {
  return text.normalize("NFC").replace(SPACES, " ").trim();
}

function plain(text) {
  return normalise(normalise(text.replace(pattern("invisible"), "")).replace(pattern("idle_joiners"), ""))
    .replace(pattern("spaced_quote"), "$1$2$3")
    .replace(/[„“”‟«»]/g, '"')
    .replace(/[‚‘’‛‹›]/g, "'")
    .replace(/[\u2010\u2011]/g, "-")
    .replace(/[…ﬀﬁﬂﬃﬄ]/g, character => character.normalize("NFKC"))
    .replace(pattern("accent_as_apostrophe"), "'")
    .replace(pattern("space_before_punctuation"), "");
}

// The fields of a protocol buffer, which is what sentencepiece saves: number -> values.
function fields(bytes) {
  const found = {};
  let at = 0;
  const number = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (!(bytes[at++] > 127)) return value;
    }
  };
  const take = count => bytes.slice(at, (at += count));
  while (at < bytes.length) {
    const tag = number(), kind = tag & 7;
    (found[tag >> 3] ??= []).push(kind === 0 ? number() : take(kind === 2 ? number() : kind === 5 ? 4 : 8));
  }
  return found;
}

class Tokenizer {
  constructor(buffer) {
    const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
    this.pieces = [];
    this.ordinary = new Map();
    fields(new Uint8Array(buffer))[1].map(fields).forEach(({ 1: [text], 2: [score], 3: [kind] = [1] }, id) => {
      this.pieces.push(utf8.decode(text));
      if (kind === 1) this.ordinary.set(this.pieces[id], { id, score: new DataView(score.buffer).getFloat32(0, true) });
    });
    this.firstByte = this.pieces.indexOf("<0x00>");
  }

  encode(text) {
    text = plain(text).replaceAll("▁", "\ufdd0");
    const tokens = text ? [...("▁" + text.replaceAll(" ", "▁"))] : [];
    for (;;) {  // a merge that was learned earlier has a higher score
      let best = -Infinity, place = -1;
      for (let i = 0; i + 1 < tokens.length; i++) {
        const score = this.ordinary.get(tokens[i] + tokens[i + 1])?.score;
        if (score > best) [best, place] = [score, i];
      }
      if (place < 0) break;
      tokens.splice(place, 2, tokens[place] + tokens[place + 1]);
    }
    const spelt = token => [...new TextEncoder().encode(token)].map(byte => this.firstByte + byte);
    return tokens.flatMap(token => this.ordinary.get(token)?.id ?? spelt(token));
  }

  label(id) {
    return this.pieces[id].replace(/^▁(?=.)/, "");
  }

  decode(ids) {
    const bytes = ids.filter(id => id > END).flatMap(id => {
      const byte = id - this.firstByte;
      return byte >= 0 && byte < 256 ? byte : [...new TextEncoder().encode(this.pieces[id])];
    });
    return normalise(new TextDecoder().decode(new Uint8Array(bytes)).replaceAll("▁", " ").replaceAll("\ufdd0", "▁"));
  }
}
