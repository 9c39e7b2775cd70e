// The stages of a forward pass, and the numbers that each shows. Their text is in follow.ipynb.
"use strict";

const MIXING = ["softmax", "values", "joining-the-heads", "residual-sum"];
const BLOCKS = [
  ["encoder", "tokens", "German tokens", ["tokens"]],
  ["encoder", "embed", "embed, position", ["embedding", "positions"]],
  ["encoder", "self_attn", "self-attention", ["norm", "queries-and-keys", "scores", ...MIXING]],
  ["encoder", "feed_forward", "feed-forward", ["norm", "feed-forward", "residual-sum"]],
  ["encoder", "memory", "memory", ["memory"]],
  ["decoder", "tokens", "English so far", ["tokens-so-far"]],
  ["decoder", "embed", "embed, position", ["embedding", "positions"]],
  ["decoder", "self_attn", "self-attention", ["norm", "queries-and-keys", "scores", "mask", ...MIXING]],
  ["decoder", "src_attn", "cross-attention", ["norm", "cross-attention", "scores", ...MIXING]],
  ["decoder", "feed_forward", "feed-forward", ["norm", "feed-forward", "residual-sum"]],
  ["decoder", "output", "next token", ["probabilities", "layer-by-layer"]],
].map(([half, name, title, sections]) => ({ half, name, title, sections, inLayer: SUBLAYERS[half].includes(name) }));
const STAGES = BLOCKS.flatMap(block => block.sections.map(section => ({ block, section, id: `${block.half}.${block.name}.${section}` })));
const WITH_A_HEAD = ["queries-and-keys", "cross-attention", "scores", "mask", "softmax", "values"];

// Draw a stage of a pass into `parent`, for one layer, one head and the token in one row.
function drawStage(parent, { block, section }, { pass, tokenizer, layer, head, row }) {
  const { model, trace } = pass, { half, inLayer } = block, { heads, vocab, d_model } = model.sizes;
  const at = inLayer ? `${half}.layers.${layer}.${block.name}` : half;
  const labels = half => trace[`${half}.ids`].map(id => tokenizer.label(id));
  const own = labels(half), offered = block.name === "src_attn" ? labels("encoder") : own, token = `“${own[row]}”`;

  function figure(name, caption, sizes) {
    const figure = add(parent, "figure");
    figure.dataset.name = name;
    const shape = Object.entries({ batch: 1, ...sizes }).map(([axis, size]) => `${axis} ${size}`).join(", ");
    add(add(figure, "figcaption", `${caption} `), "code", `(${shape})`);
    return figure;
  }

  // The followed token's vectors, on one scale of color, so that their sizes can be compared.
  function vectors(captions) {
    const found = Object.keys(captions).map(name => trace[`${at}.${name}`][row]), scale = extent(found);
    Object.entries(captions).forEach(([name, caption], i) => {
      const width = { [found[i].length === d_model ? "d_model" : "d_ff"]: found[i].length };
      strip(figure(name, caption, { tokens: own.length, ...width }), found[i], scale);
    });
  }

  // One head's vectors: the followed token's alone, or one for each of `tokens`.
  function inHead(name, caption, tokens) {
    const rows = trace[`${at}.${name}.${head}`], scale = extent(trace[`${at}.${name === "found" ? "value" : name}.${head}`]);
    const frame = figure(name, caption, { heads, tokens: rows.length, d_k: rows[0].length });
    frame.className = tokens ? "stacked" : "in-line";
    if (!tokens) return strip(frame, rows[row], scale);
    rows.forEach((vector, i) => strip(frame, vector, scale, tokens[i]));
  }

  function pairs(name, caption) {
    grid(figure(name, caption, { heads, queries: own.length, keys: offered.length }), trace[`${at}.${name}.${head}`], own, offered, row);
  }

  function ids() {
    const list = add(figure("ids", "Each token and its id", { tokens: own.length }), "div", "", { className: "chips" });
    trace[`${half}.ids`].forEach((id, i) => add(add(list, "span", own[i], { className: i === row ? "followed" : "" }), "small", id, { className: "numbers" }));
  }

  function queriesAndKeys() {
    inHead("query", `The query of ${token}`);
    inHead("key", `The key of each ${block.name === "src_attn" ? "German " : ""}token`, offered);
  }

  function probabilities() {
    const stream = trace[`decoder.layers.${model.depth.decoder - 1}.feed_forward.sum`][row];
    const hidden = model.norm("decoder.norm", stream), all = model.probabilities(stream);
    strip(figure("hidden", `The hidden state of ${token}`, { tokens: own.length, d_model }), hidden, extent([hidden]));
    const frame = figure("probabilities", `The most likely tokens after ${token}`, { tokens: own.length, vocab });
    for (const id of likeliest(all, 6)) bar(add(frame, "div"), tokenizer.label(id), all[id]);
  }

  function lens() {
    const table = add(scrolling(figure("lens", `The most likely tokens after ${token}, if we stopped early`, { tokens: own.length, vocab })), "table", "", { className: "lens" });
    const read = (title, name, className = "") => {
      const line = add(table, "tr", "", { className }), all = model.probabilities(trace[name][row]);
      add(line, "th", title, { scope: "row" });
      for (const id of likeliest(all, 3)) {
        const cell = add(line, "td", tokenizer.label(id));
        add(cell, "small", percent(all[id], 1), { className: "numbers" });
        cell.style.background = `rgba(${tint(1)}, ${all[id] / 2})`;
      }
    };
    read("before any layer", "decoder.sum");
    for (const n of range(model.depth.decoder)) {
      read("after self-attention", `decoder.layers.${n}.self_attn.sum`);
      read("after cross-attention", `decoder.layers.${n}.src_attn.sum`);
      read(`after all of layer ${n}`, `decoder.layers.${n}.feed_forward.sum`, "whole");
    }
  }

  parent.replaceChildren();
  ({
    tokens: ids,
    "tokens-so-far": ids,
    embedding: () => vectors({ embedding: `The embedding of ${token}` }),
    positions: () => vectors({ embedding: `The embedding of ${token}`, position: `plus the positional encoding of position ${row}`, sum: "starts the residual stream" }),
    norm: () => vectors({ stream: `The residual stream of ${token}`, normed: "Its normalized copy" }),
    "queries-and-keys": queriesAndKeys,
    "cross-attention": queriesAndKeys,
    scores: () => pairs("scores", "The score of each query (row) for each key (column)"),
    mask: () => pairs("masked", "The scores after the causal mask"),
    softmax: () => pairs("weights", "The attention weights"),
    values() {
      const weights = trace[`${at}.weights.${head}`][row];
      inHead("value", `Each token's value, and the weight that ${token} gives it`, offered.map((label, j) => `${percent(weights[j])} ${label}`));
      inHead("found", "Their weighted average");
    },
    "joining-the-heads": () => vectors({ joined: `The outputs of the ${heads} heads for ${token}, concatenated`, result: "After the output projection" }),
    "residual-sum": () => vectors({ stream: `The residual stream of ${token}`, result: `plus the output of ${block.title}`, sum: "is the new residual stream" }),
    "feed-forward": () => vectors({ normed: `The normalized residual stream of ${token}`, expanded: "After the first linear layer", active: "After the ReLU", result: "After the second linear layer" }),
    memory: () => vectors({ sum: `${token} before the first layer`, memory: `${token} in the memory` }),
    probabilities,
    "layer-by-layer": lens,
  })[section]();
}
