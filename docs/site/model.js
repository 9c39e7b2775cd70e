// The model of "The Transformer on one page", with a cache. A sentence is a list of vectors.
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
const plus = (a, b) => a.map((number, i) => number + b[i]);

function dot(a, from, b, alsoFrom, count) {
  let total = 0;
  for (let i = 0; i < count; i++) total += a[from + i] * b[alsoFrom + i];
  return total;
}

function softmax(scores) {
  const top = scores.reduce((a, b) => Math.max(a, b));
  const powers = scores.map(score => Math.exp(score - top)), total = sum(powers);
  return powers.map(power => power / total);
}

class Model {
  constructor(config, buffer) {
    this.sizes = config.model;
    this.limits = config.text;
    this.weights = readWeights(buffer);
    this.table = this.weights["generator.proj.weight"] = this.weights["src_embed.0.table.weight"];  // tied
  }

  linear(name, x) {
    const matrix = this.weights[`${name}.weight`];
    return this.weights[`${name}.bias`].map((bias, row) => bias + dot(matrix, row * x.length, x, 0, x.length));
  }

  norm(name, x) {
    const mean = sum(x) / x.length, gain = this.weights[`${name}.weight`];
    const deviation = Math.sqrt(sum(x.map(number => (number - mean) ** 2)) / x.length + 1e-6);
    return plus(x.map((number, i) => (gain[i] * (number - mean)) / deviation), this.weights[`${name}.bias`]);
  }

  embed(id, position) {
    const d = this.sizes.d_model;
    return this.table.slice(id * d, (id + 1) * d).map((number, i) => {
      const angle = position * 10000 ** (-(i - (i % 2)) / d);
      return number * Math.sqrt(d) + (i % 2 ? Math.cos(angle) : Math.sin(angle));
    });
  }

  offer(name, x) {
    return { key: this.linear(`${name}.key`, x), value: this.linear(`${name}.value`, x) };
  }

  // One query reads from all that is on offer. Each head's weights are appended to its map.
  attend(name, x, offers, maps) {
    const query = this.linear(`${name}.query`, x), width = x.length / maps.length;
    const found = new Float32Array(x.length);
    maps.forEach((map, head) => {
      const from = head * width;
      const weights = softmax(offers.map(({ key }) => dot(query, from, key, from, width) / Math.sqrt(width)));
      offers.forEach(({ value }, j) => {
        for (let i = from; i < from + width; i++) found[i] += weights[j] * value[i];
      });
      map.push(weights);
    });
    return this.linear(`${name}.output`, found);
  }

  feedForward(layer, sublayer, x) {
    const wide = this.linear(`${layer}.feed_forward.expand`, this.norm(`${layer}.sublayer.${sublayer}.norm`, x));
    return this.linear(`${layer}.feed_forward.contract`, wide.map(number => Math.max(number, 0)));
  }

  // For each kind of attention: layer, head, query, key.
  emptyMaps() {
    const { layers, decoder_layers, heads } = this.sizes;
    const empty = count => Array.from({ length: count }, () => Array.from({ length: heads }, () => []));
    return { cross: empty(decoder_layers), encoder: empty(layers), decoder: empty(decoder_layers) };
  }

  encode(source, maps) {
    let xs = source.map((id, position) => this.embed(id, position));
    maps.encoder.forEach((heads, n) => {
      const layer = `encoder.layers.${n}`, normed = xs.map(x => this.norm(`${layer}.sublayer.0.norm`, x));
      const offers = normed.map(x => this.offer(`${layer}.self_attn`, x));
      xs = xs.map((x, i) => plus(x, this.attend(`${layer}.self_attn`, normed[i], offers, heads)));
      xs = xs.map(x => plus(x, this.feedForward(layer, 1, x)));
    });
    return xs.map(x => this.norm("encoder.norm", x));
  }

  // Greedy decoding, after the `forced` tokens. Yields each token, and the probabilities of all.
  *write(ids, maps = this.emptyMaps(), forced = []) {
    const memory = this.encode([...ids, END], maps);
    const caches = maps.decoder.map((_, n) => ({
      target: [],
      source: memory.map(x => this.offer(`decoder.layers.${n}.src_attn`, x)),
    }));
    const longest = Math.min(memory.length * this.limits.length_ratio + 10, this.limits.max_target_length);
    for (let position = 0, token = START; token !== END && position <= longest; position++) {
      let x = this.embed(token, position);
      caches.forEach(({ target, source }, n) => {
        const layer = `decoder.layers.${n}`, normed = this.norm(`${layer}.sublayer.0.norm`, x);
        target.push(this.offer(`${layer}.self_attn`, normed));
        x = plus(x, this.attend(`${layer}.self_attn`, normed, target, maps.decoder[n]));
        x = plus(x, this.attend(`${layer}.src_attn`, this.norm(`${layer}.sublayer.1.norm`, x), source, maps.cross[n]));
        x = plus(x, this.feedForward(layer, 2, x));
      });
      const probabilities = softmax(this.linear("generator.proj", this.norm("decoder.norm", x)));
      probabilities[PAD] = probabilities[START] = 0;
      token = forced[position] ?? probabilities.indexOf(probabilities.reduce((a, b) => Math.max(a, b)));
      yield { token, probabilities };
    }
  }
}
