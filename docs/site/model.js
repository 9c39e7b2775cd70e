// The model of "The Transformer on one page". A sentence is a list of vectors.
"use strict";

function readWeights(buffer) {
  const start = 8 + Number(new DataView(buffer).getBigUint64(0, true));
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(8, start)));
  const float16 = Float32Array.from({ length: 65536 }, (_, bits) => {
    const exponent = (bits >> 10) & 31, digits = (bits & 1023) / 1024;
    return (bits >> 15 ? -1 : 1) * (exponent ? (1 + digits) * 2 ** (exponent - 15) : digits * 2 ** -14);
  });
  const weights = {};
  for (const [name, { dtype, data_offsets: range }] of Object.entries(header)) {
    if (dtype !== "F16") continue;
    const bits = new Uint16Array(buffer.slice(start + range[0], start + range[1]));
    weights[name] = new Float32Array(bits.length).map((_, i) => float16[bits[i]]);
  }
  return weights;
}

const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const largest = numbers => numbers.reduce((a, b) => Math.max(a, b));
const range = count => [...Array(count).keys()];
const plus = (a, b) => a.map((number, i) => number + b[i]);
const zeros = x => new Float32Array(x.length);

function dot(x, matrix, row = 0) {
  let total = 0;
  for (let i = 0, from = row * x.length; i < x.length; i++) total += x[i] * matrix[from + i];
  return total;
}

function softmax(scores) {
  const top = largest(scores), powers = scores.map(score => Math.exp(score - top)), total = sum(powers);
  return powers.map(power => power / total);
}

// The learned weights, and what they do to one vector. Parts have their names in PyTorch.
class Model {
  constructor(config, buffer) {
    this.sizes = config.model;
    this.limits = config.text;
    this.depth = { encoder: this.sizes.layers, decoder: this.sizes.decoder_layers };
    this.weights = readWeights(buffer);
    this.table = this.weights["generator.proj.weight"] = this.weights["src_embed.0.table.weight"];  // tied
  }

  linear(name, x) {
    const matrix = this.weights[`${name}.weight`];
    return this.weights[`${name}.bias`].map((bias, row) => bias + dot(x, matrix, row));
  }

  norm(name, x) {
    const mean = sum(x) / x.length, gain = this.weights[`${name}.weight`];
    const deviation = Math.sqrt(sum(x.map(number => (number - mean) ** 2)) / x.length + 1e-6);
    return plus(x.map((number, i) => (gain[i] * (number - mean)) / deviation), this.weights[`${name}.bias`]);
  }

  embedding(id) {
    const d = this.sizes.d_model;
    return this.table.slice(id * d, (id + 1) * d).map(number => number * Math.sqrt(d));
  }

  sinusoids(position) {
    const d = this.sizes.d_model;
    return Float32Array.from(range(d), i => (i % 2 ? Math.cos : Math.sin)(position * 10000 ** (-(i - (i % 2)) / d)));
  }

  probabilities(x) {
    return softmax(this.linear("generator.proj", this.norm("decoder.norm", x)));
  }
}

const SUBLAYERS = { encoder: ["self_attn", "feed_forward"], decoder: ["self_attn", "src_attn", "feed_forward"] };

// One sentence on its way through a model, without the parts that `off` names.
// `trace` keeps every result, with a row for each token, and so serves as the KV cache too.
class Pass {
  trace = {};

  constructor(model, ids, off = []) {
    Object.assign(this, { model, off: new Set(off) });
    this.note("encoder.memory", this.stack("encoder", [...ids, END]).map(x => model.norm("encoder.norm", x)));
  }

  note(name, rows) {
    (this.trace[name] ??= []).push(...rows);
    return rows;
  }

  project(name, xs) {
    const { heads, d_model } = this.model.sizes, d_k = d_model / heads, rows = xs.map(x => this.model.linear(name, x));
    return range(heads).map(head => this.note(`${name}.${head}`, rows.map(row => row.subarray(head * d_k, (head + 1) * d_k))));
  }

  attend(name, xs, { offers = xs, causal = false } = {}) {
    for (const role of ["key", "value"]) this.project(`${name}.${role}`, offers);
    const heads = this.project(`${name}.query`, xs).map((queries, head) => {
      const [keys, values] = ["key", "value"].map(role => this.trace[`${name}.${role}.${head}`]);
      const note = (what, rows) => this.note(`${name}.${what}.${head}`, rows);
      const scale = this.off.has("scaling") ? 1 : Math.sqrt(keys[0].length), earlier = keys.length - queries.length;
      const scores = note("scores", queries.map(query => keys.map(key => dot(query, key) / scale)));
      const masked = note("masked", scores.map((row, i) => row.map((score, j) => (causal && j > earlier + i ? -Infinity : score))));
      const mix = weights => values[0].map((_, i) => values.reduce((total, value, j) => total + weights[j] * value[i], 0));
      const found = note("weights", masked.map(softmax)).map(mix);
      return note("found", this.off.has(`${name}.${head}`) ? found.map(zeros) : found);
    });
    const joined = this.note(`${name}.joined`, xs.map((_, i) => Float32Array.from(heads.flatMap(found => [...found[i]]))));
    return joined.map(x => this.model.linear(`${name}.output`, x));
  }

  self_attn(name, xs) {
    return this.attend(name, xs, { causal: name.startsWith("decoder") });
  }

  src_attn(name, xs) {
    const found = this.attend(name, xs, { offers: this.trace[`${name}.joined`] ? [] : this.trace["encoder.memory"] });
    return this.off.has("cross-attention") ? found.map(zeros) : found;
  }

  feed_forward(name, xs) {
    const wide = this.note(`${name}.expanded`, xs.map(x => this.model.linear(`${name}.expand`, x)));
    const active = this.note(`${name}.active`, wide.map(x => x.map(number => Math.max(number, 0))));
    return active.map(x => this.model.linear(`${name}.contract`, x));
  }

  // Take more tokens through the encoder or the decoder, after those that it has had.
  stack(half, ids) {
    const { model, off } = this, earlier = this.trace[`${half}.ids`]?.length ?? 0;
    const words = this.note(`${half}.embedding`, this.note(`${half}.ids`, ids).map(id => model.embedding(id)));
    const places = words.map((x, i) => (off.has(`${half}.positions`) ? zeros(x) : model.sinusoids(earlier + i)));
    let xs = this.note(`${half}.sum`, this.note(`${half}.position`, places).map((place, i) => plus(words[i], place)));
    for (const layer of range(model.depth[half]).map(n => `${half}.layers.${n}`)) {
      SUBLAYERS[half].forEach((sublayer, n) => {
        const name = `${layer}.${sublayer}`, stream = this.note(`${name}.stream`, xs);
        const normed = this.note(`${name}.normed`, stream.map(x => model.norm(`${layer}.sublayer.${n}.norm`, x)));
        const results = this.note(`${name}.result`, this[sublayer](name, normed));
        xs = this.note(`${name}.sum`, off.has(name) ? results : results.map((result, i) => plus(stream[i], result)));
      });
    }
    return xs;
  }

  // Greedy decoding, after the `forced` tokens. Yields each token, and the probabilities of all.
  *write(forced = []) {
    const { length_ratio, max_target_length } = this.model.limits;
    const longest = Math.min(this.trace["encoder.ids"].length * length_ratio + 10, max_target_length);
    for (let position = 0, token = START; token !== END && position <= longest; position++) {
      const probabilities = this.model.probabilities(this.stack("decoder", [token])[0]);
      probabilities[PAD] = probabilities[START] = 0;
      token = forced[position] ?? probabilities.indexOf(largest(probabilities));
      yield { token, probabilities };
    }
  }
}
