// On a narrow screen, a figure can be enlarged, and a formula shrinks until it fits.
"use strict";

function offerToEnlarge(image) {
  const frame = image.closest(".cell-output-display") ?? image.parentElement;
  const button = Object.assign(document.createElement("button"), { className: "enlarge" });
  const show = enlarged => {
    frame.classList.toggle("enlarged", enlarged);
    button.textContent = enlarged ? "Fit the figure to the screen" : "Enlarge the figure";
  };
  show(false);
  frame.after(button);
  button.onclick = image.onclick = () => show(!frame.classList.contains("enlarged"));
}

function fitFormulas() {
  for (const formula of document.querySelectorAll(".math.display")) {
    for (let size = 100; size >= 70; size -= 5) {
      formula.style.fontSize = `${size}%`;
      if (formula.scrollWidth <= formula.clientWidth) break;
    }
  }
}

document.querySelectorAll("main img").forEach(offerToEnlarge);
addEventListener("load", () => document.fonts.ready.then(fitFormulas));
addEventListener("resize", fitFormulas);
