// Figure 7: a circuitsvis row for each cluster, the rest and the total.
function explorer(root, data) {
  const values = new Float32Array(bytes(data.values).buffer);
  const marks = bytes(data.marks); // one bit for each input, cluster and element
  const clusters = data.rows.length - 1; // the last row is the rest
  const size = data.elements.length;
  const escaped = data.elements.map((name) => make("span", {}, name).innerHTML);
  const width = Math.min(Math.max(...data.elements.map((name) => name.length)), 24);
  root.style.cssText = `--label: ${width}ch; --per-line: ${size > 12 ? Math.ceil(size / 2) : size}`;

  const pickers = data.choices.map((choices, factor) => {
    const name = "abcde"[factor];
    return chooser(name, name, choices.map((element) => [element, data.elements[element]]), draw);
  });
  const verdict = make("p", { className: "verdict" });
  const scale = make("span", {});
  const rows = [...data.rows, "total"].map((name) => {
    const toggle = make("input", { type: "checkbox", checked: true, onchange: draw });
    const score = make("small", {});
    const miss = make("small", { className: "miss" });
    const label = make("label", {}, ...(name === "total" ? [] : [toggle, " "]), make("b", {}, name), score, miss);
    const tokens = make("div", { className: "tokens" });
    const node = make("div", { className: "logit-row" }, label, tokens);
    node.dataset.row = name;
    return { node, toggle, score, miss, tokens };
  });
  const key = make("p", { className: "note key" }, make("b", {}, "Boxed"), ": the right answer. ", make("u", {}, "Underlined"),
    ": the prediction, and each cluster's vote: the elements that it raises most above its own average over all inputs. " +
    "So a row of zeros can vote, by not pushing them down. ", scale, " Hover for a value; untick a row to leave it out.");
  const controls = data.answers.length > 1 ? [make("p", {}, ...pickers.map(([label]) => label))] : [];
  root.append(...controls, verdict, key, ...rows.map((row) => row.node));

  function draw() {
    const input = pickers.reduce((index, [, select]) => index * select.length + select.selectedIndex, 0);
    const answer = data.answers[input];
    const parts = data.rows.map((_, row) => {
      const start = (input * data.rows.length + row) * size;
      return Array.from(values.subarray(start, start + size));
    });
    const on = parts.filter((_, row) => rows[row].toggle.checked);
    const total = data.elements.map((_, element) => on.reduce((sum, part) => sum + part[element], 0));
    const prediction = on.length ? total.indexOf(Math.max(...total)) : -1;
    const reach = Math.max(1e-6, ...[...parts, total].map((part) => Math.max(...part.map(Math.abs))));
    const product = pickers.map(([, select]) => data.elements[select.value]).join(" · ");
    const said = on.length ? `${data.elements[prediction]} (${prediction === answer ? "right" : "wrong"})` : "none";
    verdict.textContent = `${product} = ${data.elements[answer]}. Prediction: ${said}.`;
    scale.textContent = `One scale, from −${reach.toFixed(1)} (orange) to ${reach.toFixed(1)} (blue).`;

    [...parts, total].forEach((part, row) => {
      const { node, toggle, score, miss, tokens } = rows[row];
      const voted = (element) => {
        if (row >= clusters) return part === total && element === prediction;
        const bit = (input * clusters + row) * size + element;
        return Boolean(marks[bit >> 3] & (1 << (bit & 7)));
      };
      miss.textContent = row < clusters && !voted(answer) ? "Its vote misses the answer." : "";
      const labels = escaped.map((text, element) => {
        const marked = voted(element) ? `<u>${text}</u>` : text;
        return `<i>${element === answer ? `<b>${marked}</b>` : marked}</i>`;
      });
      node.classList.toggle("off", !toggle.checked);
      node.dataset.values = JSON.stringify(part);
      score.textContent = `${part[answer].toFixed(2).replace(/^-0.00$/, "0.00")} at the answer`;
      const id = `tokens-${row}`;
      tokens.replaceChildren(make("div", { id }));
      CircuitsVis.render(id, CircuitsVis.ColoredTokens, {
        tokens: labels, values: part, minValue: -reach, maxValue: reach, negativeColor: "#d55e00", positiveColor: "#0060a8",
      });
    });
  }
  draw();
}
