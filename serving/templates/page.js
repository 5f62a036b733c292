"use strict";

const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const likeliest = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1])[0];
const spread = (probabilities) =>
  Object.entries(probabilities).map(([name, share]) => `${name} ${percent(share)}`).join(", ");

let chosen = [];
let calibrated = false;
let latestRequest = 0;

// Strings become text nodes, so a file's or a class's name is never read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function table(header, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
}

function figure(src, caption, className) {
  return element("figure", {}, element("img", { src, alt: caption, className }), element("figcaption", {}, caption));
}

function imageCard(answer) {
  const votes = Object.entries(answer.votes).map(([member, probabilities]) => {
    const [name, share] = likeliest(probabilities);
    return [member, name, percent(share)];
  });
  return element(
    "article", {},
    figure(answer.picture, answer.input, "picture"),
    figure(answer.heat_map, `Evidence for ${likeliest(answer.probabilities)[0]}: green is some, yellow is most`, "heat-map"),
    element("div", {}, element("h3", {}, answer.prediction), element("p", {}, spread(answer.probabilities)),
      table(["Member", "Vote", "Probability"], votes),
      element("p", { className: "quiet" }, calibrated ? "Members' own figures are not calibrated; the one above them is." : "")),
  );
}

function show(reply) {
  if (reply.case) {
    const count = reply.answers.length;
    byId("verdict").replaceChildren(
      element("h2", {}, `Case verdict: ${reply.case.prediction}`),
      element("p", {}, `${count > 1 ? `Mean over ${count} images` : "One image"}: ${spread(reply.case.probabilities)}`),
    );
    byId("verdict").hidden = false;
    byId("answers").replaceChildren(...reply.answers.map(imageCard));
    return;
  }
  const members = Object.keys(reply.answers[0]?.votes ?? {});
  const rows = reply.answers.map((answer) => [
    answer.input, answer.prediction, spread(answer.probabilities),
    ...members.map((member) => likeliest(answer.votes[member])[0]),
  ]);
  byId("answers").replaceChildren(table(["Row", "Prediction", "Probabilities", ...members], rows));
  complain(reply.skipped.map((one) => `${one.input}: ${one.reason}.`).join("\n"));
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

async function submit() {
  if (!chosen.length) return;
  const request = ++latestRequest;
  const form = new FormData();
  chosen.forEach((file) => form.append("files", file));
  form.append("magnification", byId("magnification").value);
  form.append("heatmaps", "true");
  // An old verdict must never stand beside new files.
  byId("verdict").hidden = true;
  byId("answers").replaceChildren();
  complain("");
  byId("working").hidden = false;
  const reply = await fetch("predict", { method: "POST", body: form })
    .then((response) => response.json())
    .catch(() => ({ error: "The server did not answer. It may have stopped, or the files may be too large." }));
  if (request !== latestRequest) return;
  byId("working").hidden = true;
  if (reply.error) complain(reply.error);
  else show(reply);
}

function choose(files) {
  chosen = [...files];
  byId("files").value = "";
  submit();
}

async function start() {
  const info = await (await fetch("info")).json();
  const forImages = info.kind === "images";
  const groups = Object.keys(info.selected);
  byId("model").textContent = `Model version ${info.version}, ${info.protocol} protocol. Classes: ${info.classes.join(", ")}.`
    + (forImages ? "" : ` Columns: ${info.columns.map((column) => column.name).join(", ")}.`);
  byId("invitation").textContent = forImages
    ? "Drop one or several images of a case here, or click to choose them"
    : "Drop a CSV, ARFF or xlsx table here, or click to choose one";
  byId("magnification").append(...groups.map((group) => new Option(group === "all" ? "another, or unknown" : group, group)));
  byId("power").hidden = groups.join() === "all";
  if (forImages && byId("power").hidden) byId("model").append(" It takes any magnification.");
  calibrated = Object.values(info.selected).some((ensemble) => ensemble.decision.temperature);
}

byId("files").addEventListener("change", (event) => choose(event.target.files));
byId("magnification").addEventListener("change", submit);
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") choose(event.dataTransfer.files);
  });
}
start();
