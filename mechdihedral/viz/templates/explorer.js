// Figure 7: a circuitsvis row for each cluster or irrep, the rest and the total.
let paintings = 0;
function explorer(prefix, logits) {
  const root = document.getElementById(`${prefix}explorer`);
  const { elements, choices, turns } = logits;
  const everyClass = elements.map((_, element) => element);
  const hasReflections = Boolean(turns) && turns < elements.length;
  const hasChoices = logits.answers.length > 1;
  const decimals = (value) => value.toFixed(2).replace(/^-0.00$/, "0.00").replace("-", "−");
  const largest = (values) => Math.max(1e-6, ...values.map(Math.abs));

  // Controls. Each menu's name is also its key in the page's address.
  const factorMenus = (suffix) =>
    choices.map((members, factor) => {
      const name = "abcde"[factor] + suffix;
      return chooser(name.replace("2", "′"), name, members.map((element) => [element, elements[element]]), changed);
    });
  const factors = factorMenus("");
  const sources = factorMenus("2");
  const clusters = logits.rows.filter((row) => row.vote).map((row) => [row.name, row.name]);
  const [patchLabel, patch] = chooser("Patch", "patch", [["", "nothing"], ...clusters], changed);
  const [orderLabel, order] = chooser("Order", "order", [["index", "by index"], ["steps", "each row's own steps"]], changed);
  const patchSource = make("span", {}, "from ", ...sources.map(([label]) => label));
  const link = make("a", { className: "link" }, "Link to this input");
  const menus = [...[...factors, ...sources].map(([, select]) => select), patch, order];
  order.value = logits.order;
  root.querySelector(".controls").append(
    ...(hasChoices ? factors.map(([label]) => label) : []),
    ...(logits.hasSteps ? [orderLabel] : []),
    ...(hasChoices && logits.patchable && clusters.length ? [patchLabel, patchSource] : []),
    ...(hasChoices && hasAddress ? [link] : []),
  );

  const views = [...logits.rows, { name: "total" }].map((row) => {
    const toggle = make("input", { type: "checkbox", checked: true, autocomplete: "off", onchange: changed });
    const score = make("small", {});
    const left = make("small", { className: "left" });
    const miss = make("small", { className: "miss" });
    const name = make("span", {}, ...(row.values ? [toggle, " "] : []), make("b", {}, row.name));
    const tokens = make("div", { className: "tokens" });
    const node = make("div", { className: "logit-row" }, make("label", {}, name, score, left, miss), tokens);
    node.dataset.row = row.name;
    const view = { ...row, node, toggle, score, left, miss, tokens };
    tokens.onpointermove = tokens.onpointerdown = (event) => point(view, event);
    tokens.onpointerleave = (event) => event.pointerType === "mouse" && (readout.hidden = true); // a finger leaves at once
    return view;
  });
  const parts = views.slice(0, -1);
  const total = views.at(-1);
  const readout = root.querySelector(".readout");
  addEventListener("pointerdown", () => (readout.hidden = true), { capture: true });
  root.querySelector(".rows").append(...views.map((view) => view.node));

  const inputOf = (pickers) => pickers.reduce((index, [, select]) => index * select.length + select.selectedIndex, 0);
  const productOf = (pickers) => pickers.map(([, select]) => elements[select.value]).join(` ${logits.sign} `);

  function address() {
    const shown = menus.filter((menu) => menu.isConnected && (patch.value || !patchSource.contains(menu)));
    const chosen = shown.filter((menu) => menu.value).map((menu) => [prefix + menu.name, menu.value]);
    const unticked = parts.filter((view) => !view.toggle.checked).map((view) => [`${prefix}without`, view.name]);
    return `#${new URLSearchParams([...chosen, ...unticked])}`;
  }

  function changed() {
    if (hasAddress) history.replaceState(null, "", address());
    draw();
  }

  function followAddress(isOpening) {
    const wanted = new URLSearchParams(location.hash.slice(1));
    if (!menus.some((menu) => wanted.has(prefix + menu.name))) return;
    const before = address();
    patch.value = "";
    for (const menu of menus) {
      const value = wanted.get(prefix + menu.name);
      if ([...menu.options].some((option) => option.value === value)) menu.value = value;
    }
    for (const view of parts) view.toggle.checked = !wanted.getAll(`${prefix}without`).includes(view.name);
    if (hasChoices && (isOpening || address() !== before)) root.scrollIntoView(); // Back restores its own place
  }

  // A polygon's halves each keep a line. As the cells get narrow, sr³ shrinks to s3, then to 3, and then goes.
  // In steps a line can mix the halves, so there an exponent alone would be two elements' label.
  const LETTER_PIXELS = 6.7;
  const SMALL_LETTER_PIXELS = 5.5;
  const MAX_LINES = 5;
  const HIDDEN_PIXELS = 100; // a hidden tab has no width, and needs no new layout
  function layout() {
    const room = total.tokens.clientWidth;
    const fitting = (letters) => Math.max(Math.floor(room / (letters * LETTER_PIXELS + 4)), 1);
    const named = fitting(Math.min(Math.max(...elements.map((name) => name.length)), 24));
    if (turns) {
      const digits = String(turns - 1).length;
      const fits = (letters) => turns * (letters * SMALL_LETTER_PIXELS + 2) <= room;
      if (turns <= named) return { perLine: turns, style: "names" };
      if (fits(digits + Number(hasReflections))) return { perLine: turns, style: "short" };
      return { perLine: turns, style: fits(digits) && order.value === "index" ? "exponents" : "none" };
    }
    const lines = Math.ceil(elements.length / named);
    if (lines <= MAX_LINES) return { perLine: Math.ceil(elements.length / lines), style: "names" };
    return { perLine: Math.ceil(elements.length / Math.min(Math.ceil(elements.length / fitting(1)), MAX_LINES)), style: "none" };
  }

  function paint(view, { values, classes, reach, answer, voted, left, style }) {
    const text = (element) => {
      const exponent = String(element % turns);
      return { names: elements[element], short: element < turns ? exponent : `s${exponent}`, exponents: exponent, none: "" }[style];
    };
    const wrap = (tag, markup, wanted) => (wanted ? `<${tag}>${markup}</${tag}>` : markup);
    // circuitsvis takes a label as markup, and rewrites every space in it, so these tags have no attributes.
    const labels = classes.map((element) => {
      const name = wrap("b", make("span", {}, text(element)).innerHTML, element === answer);
      return wrap("i", wrap("u", wrap("em", name, left.has(element)), voted(element)), true);
    });
    Object.assign(view, { shown: values, classes });
    view.node.dataset.values = JSON.stringify(values);
    view.score.textContent = `${decimals(values[answer])} at the answer`;
    // circuitsvis draws a little later. The old cells stay until then, so that the page does not flash and jump.
    const fresh = make("div", { id: `tokens-${++paintings}` });
    new MutationObserver(() => {
      while (fresh.previousSibling) fresh.previousSibling.remove();
    }).observe(fresh, { childList: true });
    view.tokens.append(fresh);
    CircuitsVis.render(fresh.id, CircuitsVis.ColoredTokens, {
      tokens: labels,
      values: classes.map((element) => values[element]),
      minValue: -reach,
      maxValue: reach,
      negativeColor: "#d55e00",
      positiveColor: "#0072b2",
    });
  }

  function draw() {
    const input = inputOf(factors);
    const answer = logits.answers[input];
    const inputFor = (view) => (view.name === patch.value ? inputOf(sources) : input);
    const values = parts.map((view) => view.values(inputFor(view)));
    const counted = values.filter((_, row) => parts[row].toggle.checked);
    const sum = everyClass.map((element) => counted.reduce((value, row) => value + row[element], 0));
    const untouched = counted.length === parts.length && !patch.value;
    const prediction = untouched ? logits.predictions[input] : counted.length ? sum.indexOf(Math.max(...sum)) : -1;
    const reach = Math.max(...values.map(largest));
    const { perLine, style } = layout();
    root.style.setProperty("--per-line", perLine);
    root.dataset.labels = style;

    let left = new Set(everyClass);
    parts.forEach((view, row) => {
      const voted = (element) => Boolean(view.vote?.holds(inputFor(view), element));
      const votes = view.vote && view.toggle.checked;
      const before = left.size;
      if (votes) left = new Set([...left].filter(voted));
      const classes = view.vote && order.value === "steps" ? view.vote.steps(inputFor(view)) : everyClass;
      paint(view, { values: values[row], classes, reach, answer, voted, left: votes ? left : new Set(), style });
      view.left.textContent = votes ? `${before} → ${left.size} left` : view.vote || view === parts.at(-1) ? "" : "too faint to vote";
      view.miss.textContent = view.vote && !voted(answer) ? "Its vote misses the answer." : "";
      view.node.classList.toggle("off", !view.toggle.checked);
      view.node.classList.toggle("patched", view.name === patch.value);
    });
    const predicted = (element) => element === prediction;
    paint(total, { values: sum, classes: everyClass, reach: largest(sum), answer, voted: predicted, left: new Set([prediction]), style });

    const said = prediction < 0 ? "none" : `${elements[prediction]} (${prediction === answer ? "right" : "wrong"})`;
    const patched = patch.value ? ` ${patch.value} is patched from ${productOf(sources)} = ${elements[logits.answers[inputOf(sources)]]}.` : "";
    root.querySelector(".verdict").textContent = `${productOf(factors)} = ${elements[answer]}.${patched} Prediction: ${said}.`;
    const lines = hasReflections ? "In order of index, the upper line is the rotations and the lower the reflections. " : "";
    const reflections = style === "short" && hasReflections ? ", after an s for a reflection" : "";
    const exponents = ["short", "exponents"].includes(style) ? `A cell shows its element's exponent${reflections}. ` : "";
    const error = logits.error > 0.005 ? ` Values are stored to within ${decimals(logits.error + 0.005)}.` : "";
    root.querySelector(".scales").textContent =
      `${lines}${exponents}Full colour is ±${reach.toFixed(1)} in a row and ±${largest(sum).toFixed(1)} in the total.${error}`;
    patchSource.hidden = !patch.value;
    link.href = address();
  }

  // circuitsvis's own tooltip would show a label's markup, so explorer.css hides it and this takes its place.
  function point(view, event) {
    const cell = event.target.closest(".colored-tokens > span");
    readout.hidden = !cell;
    if (!cell) return;
    const element = view.classes[[...cell.parentNode.querySelectorAll(":scope > span")].indexOf(cell)];
    showReadout(readout, `${elements[element]}: ${decimals(view.shown[element])}`, event);
  }

  new ResizeObserver(() => {
    if (root.clientWidth < HIDDEN_PIXELS) return;
    const { perLine, style } = layout();
    if (style !== root.dataset.labels || String(perLine) !== root.style.getPropertyValue("--per-line")) draw();
  }).observe(root);
  addEventListener("hashchange", () => (followAddress(false), draw()));
  followAddress(true);
  draw();
}
