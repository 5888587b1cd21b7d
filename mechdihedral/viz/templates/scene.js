const plotlyReady = unpack(document.getElementById("plotly").text).then((script) => (0, eval)(script));

// A rotatable view of a Scene (scene.py). Plotly reads a little HTML in its labels, so they are escaped.
async function drawScene(root, scene, elements) {
  await plotlyReady;
  const text = (label) => make("span", {}, label).innerHTML;
  const xyz = (points) => Object.fromEntries([..."xyz"].map((axis, i) => [axis, points.map((point) => point?.[i] ?? null)]));
  const product = (input) => `${input.slice(0, -1).map((e) => elements[e]).join(" · ")} = ${elements[input.at(-1)]}`;
  const traces = [
    {
      ...xyz(scene.points), mode: "markers", showlegend: false, hoverinfo: "text",
      text: scene.inputs.map((input) => text(product(input))),
      marker: { size: scene.colours.length <= 12 ? 6 : 3, color: scene.codes.map((code) => scene.colours[code]) },
    },
    ...scene.keys.map(([label, color]) => ({ ...xyz([null]), mode: "markers", name: text(label), marker: { color, size: 7 } })),
    ...scene.lines.map((lines) => ({
      ...xyz(lines.segments.flatMap((ends) => [...ends, null])), mode: "lines", name: text(lines.label), hoverinfo: "skip",
      line: { color: lines.colour, width: 3 * lines.width, dash: lines.dashed ? "dot" : "solid" },
    })),
  ].map((trace) => ({ type: "scatter3d", ...trace }));
  const reach = 1.05 * Math.max(1e-9, ...scene.points.flat().map(Math.abs));
  const axes = [..."xyz"].map((axis, i) => [`${axis}axis`, { title: { text: scene.axes[i] }, range: [-reach, reach], nticks: 5, zeroline: false }]);
  const layout = {
    scene: { ...Object.fromEntries(axes), aspectmode: "cube", camera: { eye: Object.fromEntries([..."xyz"].map((axis, i) => [axis, 2.45 * scene.eye[i]])) } },
    margin: { l: 0, r: 0, t: 0, b: 24 }, legend: { y: 0.5, font: { size: 11 } },
    annotations: [{ text: text(scene.caption), x: 0, y: 0, yshift: -22, xref: "paper", yref: "paper", showarrow: false }],
  };
  Plotly.react(root, traces, layout, { displayModeBar: false, responsive: true, scrollZoom: false });
}

// Browsers allow only a few WebGL canvases, so a view exists only while it is on screen.
function sceneChooser(root, scenes, elements) {
  const plot = make("div", { className: "scene" });
  const options = (object) => Object.keys(object).map((key) => [key, key]);
  const draw = () => drawScene(plot, scenes[space.value][colouring.value], elements);
  const [spaceLabel, space] = chooser("PCA of", "space", options(scenes), draw);
  const [colouringLabel, colouring] = chooser("coloured by", "colouring", options(Object.values(scenes)[0]), draw);
  root.append(make("p", {}, spaceLabel, colouringLabel, make("span", { className: "note" }, "Drag to rotate.")), plot);
  new IntersectionObserver((seen) => (seen.at(-1).isIntersecting ? draw() : plotlyReady.then(() => Plotly.purge(plot)))).observe(plot);
}
