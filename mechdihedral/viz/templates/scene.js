// Draws a Scene (scenes/scene.py) as SVG. Unlike WebGL, a page may hold any number of those, and needs no library.
const SIDE = 2000; // a scene's coordinates are thousandths, from -1000 to 1000
const FAR_OPACITY = 0.25;
const DEPTHS = 5; // levels of paleness for a solid scene's lines
const ZOOM_STEP = 1.3;
const MOST_ZOOM = 40;
const REACH_PIXELS = 14; // how near the pointer must be to a dot
const TAP_PIXELS = 4; // how far a tap or a click may wander before it is a drag
const MOST_HINTS = 4;

function makeSvg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Where the viewer stands: `rows` turn the scene, and then `zoom` and `shift` move it on the page.
function makeCamera() {
  return {
    rows: [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    zoom: 1,
    shift: [0, 0],
    project(point) {
      const [x, y, z] = this.rows.map((row) => row[0] * point[0] + row[1] * point[1] + row[2] * point[2]);
      return [Math.round(x * this.zoom + this.shift[0]), Math.round(-y * this.zoom + this.shift[1]), z];
    },
    turn(right, up) {
      for (const [axis, angle] of [[0, right], [1, up]]) {
        const [side, depth] = [this.rows[axis], this.rows[2]];
        this.rows[axis] = side.map((value, i) => value * Math.cos(angle) + depth[i] * Math.sin(angle));
        this.rows[2] = depth.map((value, i) => value * Math.cos(angle) - side[i] * Math.sin(angle));
      }
    },
    magnify(factor, about = [0, 0]) {
      const zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
      this.shift = this.shift.map((value, i) => (zoom > 1 ? about[i] + ((value - about[i]) * zoom) / this.zoom : 0));
      this.zoom = zoom;
    },
  };
}

function sceneShapes(scene, camera) {
  const point = SIDE / (72 * scene.inches);
  const opacity = (depth) => (scene.solid ? Math.min(Math.max(1 + (3 * depth) / SIDE, FAR_OPACITY), 1) : 1);
  const lines = scene.lines.flatMap(({ segments, colour, width, dashed }) => {
    const paths = new Map();
    for (const [start, end] of segments.map((ends) => ends.map((each) => camera.project(each)))) {
      const level = Math.ceil(opacity((start[2] + end[2]) / 2) * DEPTHS) / DEPTHS;
      paths.set(level, `${paths.get(level) ?? ""}M${start[0]} ${start[1]}L${end[0]} ${end[1]}`);
    }
    const dashes = dashed ? `${2.5 * width * point} ${2 * width * point}` : "none";
    const style = { stroke: colour, "stroke-width": width * point, "stroke-dasharray": dashes };
    return [...paths].map(([level, d]) => makeSvg("path", { d, "stroke-opacity": level, ...style }));
  });
  const dots = scene.points
    .map((each, index) => [...camera.project(each), index])
    .sort((one, other) => one[2] - other[2])
    .map(([cx, cy, depth, index]) => {
      const r = (scene.sizes[index] * point) / 2;
      return makeSvg("circle", { cx, cy, r, fill: scene.colours[index], "fill-opacity": opacity(depth).toFixed(2) });
    });
  const labels = scene.labels.map(([text, place, fill]) => {
    const [x, y] = camera.project(place);
    return makeSvg("text", { x, y, fill, "font-size": 9 * point, "stroke-width": 2.5 * point }, text);
  });
  return [...lines, ...dots, ...labels];
}

function sceneKeys(scene) {
  const key = (className, style, label) => make("li", {}, make("i", { className, style }), label);
  return [
    ...scene.keys.map(([label, colour]) => key("dot", `background: ${colour}`, label)),
    ...scene.lines
      .filter((lines) => lines.label)
      .map(({ colour, dashed, label }) => key("line", `border-top: 2px ${dashed ? "dashed" : "solid"} ${colour}`, label)),
  ];
}

// What lies under the pointer. Dots can hide one another, so it names all that touch the nearest.
function hintsAt(scene, camera, [x, y], pixel) {
  const places = scene.points.map((each) => camera.project(each));
  const distances = places.map((place) => Math.hypot(place[0] - x, place[1] - y));
  const least = Math.min(...distances);
  if (least > REACH_PIXELS * pixel) return [];
  const nearest = places[distances.indexOf(least)];
  const touching = scene.hints.filter((_, i) => Math.hypot(places[i][0] - nearest[0], places[i][1] - nearest[1]) < 2 * pixel);
  const hints = [...new Set(touching)];
  return hints.length > MOST_HINTS + 1 ? [...hints.slice(0, MOST_HINTS), `and ${hints.length - MOST_HINTS} more`] : hints;
}

// A figure that zooms, and turns if it is solid. `show` swaps its scene and leaves the camera where it is.
function sceneView(first) {
  let scene = first;
  let camera = makeCamera();
  const svg = makeSvg("svg", { viewBox: `${-SIDE / 2} ${-SIDE / 2} ${SIDE} ${SIDE}`, role: "img", tabindex: 0 });
  const title = make("h4", {});
  const keys = make("ul", { className: "keys" });
  const caption = make("figcaption", { className: "note" });
  const readout = make("div", { className: "readout", hidden: true });

  function redraw() {
    svg.replaceChildren(...sceneShapes(scene, camera));
    svg.classList.toggle("movable", scene.solid || camera.zoom > 1);
    readout.hidden = true;
  }
  function show(next) {
    scene = next;
    title.textContent = scene.title;
    svg.setAttribute("aria-label", `${scene.title}. ${scene.caption}`);
    keys.replaceChildren(...sceneKeys(scene));
    caption.textContent = scene.solid ? `${scene.caption} Drag to turn it.` : scene.caption;
    redraw();
  }
  const button = (text, title, act) => make("button", { title, ariaLabel: title, onclick: () => (act(), redraw()) }, text);
  const tools = make(
    "div",
    { className: "tools" },
    button("+", "Zoom in, or click the picture and scroll", () => camera.magnify(ZOOM_STEP)),
    button("−", "Zoom out", () => camera.magnify(1 / ZOOM_STEP)),
    button("↺", "Reset the view", () => (camera = makeCamera())),
  );

  const pixel = () => SIDE / svg.getBoundingClientRect().width;
  function placeOf(event) {
    const { left, top } = svg.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((offset) => offset * pixel() - SIDE / 2);
  }
  function drag(right, down, turns) {
    if (turns) camera.turn((Math.PI * right) / SIDE, (-Math.PI * down) / SIDE);
    else if (camera.zoom > 1) camera.shift = [camera.shift[0] + right, camera.shift[1] + down];
    redraw();
  }
  function point(event) {
    const hints = hintsAt(scene, camera, placeOf(event), pixel());
    readout.hidden = !hints.length;
    showReadout(readout, hints.join("\n"), event);
  }

  let held = null;
  let isDragging = false;
  svg.onpointerdown = (event) => {
    held = placeOf(event);
    isDragging = false;
    svg.setPointerCapture(event.pointerId);
    point(event);
  };
  svg.onlostpointercapture = () => {
    held = null;
    if (isDragging) svg.blur(); // only a click gives it the wheel
  };
  svg.onpointerleave = (event) => event.pointerType === "mouse" && (readout.hidden = true);
  svg.onpointercancel = svg.onblur = () => (readout.hidden = true);
  svg.onpointermove = (event) => {
    if (!held) return point(event);
    const place = placeOf(event);
    const [right, down] = [place[0] - held[0], place[1] - held[1]];
    isDragging ||= Math.hypot(right, down) > TAP_PIXELS * pixel();
    if (!isDragging) return;
    drag(right, down, scene.solid && !event.shiftKey);
    held = place;
  };
  // Until it is clicked, the wheel scrolls the page. A pinch on a touchpad arrives with the Control key.
  svg.onwheel = (event) => {
    if (document.activeElement !== svg && !event.ctrlKey) return;
    event.preventDefault();
    camera.magnify(ZOOM_STEP ** Math.max(Math.min(-event.deltaY / 50, 1), -1), placeOf(event));
    redraw();
  };
  svg.onkeydown = (event) => {
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!direction || !svg.classList.contains("movable")) return;
    event.preventDefault();
    drag(...direction.map((sign) => (sign * SIDE) / 20), scene.solid && !event.shiftKey);
  };

  show(first);
  return { node: make("figure", { className: "scene" }, title, svg, tools, keys, caption, readout), show };
}

// The joint PCA, with menus for its colouring and, if there are two, its space. See `Menu` in joint.py.
function jointView(root, spaces) {
  const [first] = Object.values(spaces);
  const options = (names) => names.map((name) => [name, name]);
  const view = sceneView(first.scene);
  const change = () => view.show({ ...spaces[space.value].scene, ...spaces[space.value].others[colouring.value] });
  const [spaceLabel, space] = chooser("PCA of the", "space", options(Object.keys(spaces)), change);
  const [colouringLabel, colouring] = chooser("Colour by", "colouring", options(["a", "b", "answer"]), change);
  colouring.value = first.chosen;
  root.append(make("p", {}, ...(space.length > 1 ? [spaceLabel, " "] : []), colouringLabel), view.node);
}

// What is folded away is drawn when it is first opened.
addEventListener("DOMContentLoaded", () => {
  for (const root of document.querySelectorAll(".scenes, .joint")) {
    const draw = async () => {
      const data = JSON.parse(await unpack(root.firstElementChild.text));
      if (root.matches(".joint")) jointView(root, data);
      else root.append(...data.map((scene) => sceneView(scene).node));
    };
    const fold = root.closest("details:not([open])");
    if (fold) fold.addEventListener("toggle", draw, { once: true });
    else draw();
  }
});
