/* global document */
// Everything shown here comes from config, so it only ever enters the document as text nodes.

/** Long lists grow by this much at a time, which keeps the page quick at any size of mesh. */
const BATCH = 100;
/** The first few of a list are shown unfolded. */
const UNFOLDED = 4;

const VERDICT_TONES = { OK: "good", DEGRADED: "warning", "NOT READY": "error" };
const CHANGE_TONES = { added: "good", changed: "push", removed: "error" };
const EVENT_TONES = {
  "outage-start": "error",
  "envoy-restart": "error",
  "guard-trip": "warning",
  replay: "warning",
  pin: "warning",
  "outage-end": "good",
  renewal: "good",
};
/** The cells that an eye should land on: no healthy endpoint, a failed check, a route that leads nowhere. */
const BAD_CELL = /^(0\/\d+|UNHEALTHY|FAILED|WARMING|false)$|\[no such cluster\]/;

const view = { tables: {}, table: "clusters", diffRequest: undefined };

const byId = (id) => document.getElementById(id);

function element(tag, { tone, ...properties }, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  if (tone) created.dataset.tone = tone;
  created.append(...children);
  return created;
}

const message = (text, tone) => element("p", { className: "message", tone }, text);
const badge = (text, tone) => element("span", { className: "badge", tone }, text);
const definition = (term, text) => [element("dt", {}, term), element("dd", {}, text)];

/** Lets a long name or field path wrap between its parts, rather than in the middle of one. */
function breakable(text) {
  return String(text)
    .split(/(?=\.svc\.)|(?<=\])(?=\.)|(?=\[")/)
    .flatMap((part) => [part, element("wbr", {})]);
}

/** Fills the container with a batch of items, and gives the button that adds the next. */
function fillInBatches(container, items, render) {
  const button = element("button", { type: "button", className: "more" });
  let shown = 0;
  button.onclick = () => {
    const start = shown;
    shown = Math.min(items.length, shown + BATCH);
    container.append(...items.slice(start, shown).map((item, offset) => render(item, start + offset)));
    button.textContent = `Show more (${items.length - shown} left)`;
    button.hidden = shown === items.length;
  };
  button.click();
  return button;
}

function batchedList(items, render) {
  const list = element("div", {});
  return [list, fillInBatches(list, items, render)];
}

function press(button) {
  for (const other of button.parentElement.querySelectorAll("[aria-pressed]")) other.ariaPressed = "false";
  button.ariaPressed = "true";
}

async function load(subject, signal) {
  const response = await fetch(`data/${subject}`, { signal }).catch(() => {
    throw new Error("The agent does not answer. Is the port-forward still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// The verdict and the findings

function showVerdict({ level, text }, findings = []) {
  const hasError = findings.some(({ severity }) => severity === "error");
  byId("verdict").dataset.tone = hasError ? "error" : (VERDICT_TONES[level] ?? "note");
  byId("verdict").replaceChildren(element("strong", {}, level), " ", text);
}

/** A button for each table that has rows about the resource, which shows those rows. */
function renderShortcuts(resource) {
  const mentionsIt = (row) => row.some((cell) => String(cell).split(/,? /).includes(resource));
  const names = Object.keys(view.tables).filter((name) => view.tables[name].rows.some(mentionsIt));
  return names.map((name) => {
    const button = element("button", { type: "button", className: "shortcut" }, `Show in ${name}`);
    button.onclick = () => {
      byId("filter").value = resource;
      byId(`tab-${name}`).click();
      byId("config-title").scrollIntoView();
    };
    return button;
  });
}

function renderFinding({ severity, summary, resource, origin, detail, effect, fix }, index) {
  const fields = Object.entries({ From: origin, Detail: detail, Effect: effect, Fix: fix }).filter(([, text]) => text);
  const details = element(
    "details",
    { className: "finding card", tone: severity },
    element("summary", {}, badge(severity), summary, " ", element("code", {}, resource)),
    element("dl", {}, ...fields.flatMap(([label, text]) => definition(label, text))),
  );
  // Searching every table is too slow to do for each of a hundred folded findings.
  details.addEventListener(
    "toggle",
    () => details.querySelector("dd:last-child").append(...renderShortcuts(resource)),
    { once: true },
  );
  details.open = severity !== "note" && index < UNFOLDED;
  return details;
}

async function showOverview() {
  const { nodeId, verdict, facts, report, tables } = await load("overview");
  view.tables = tables;
  const workload = nodeId.split("~")[2] ?? "";
  document.title = `${verdict.level} · ${workload} · Holdfast`;
  byId("workload").textContent = workload;
  byId("updated").textContent = `As of ${new Date().toISOString().slice(11, 19)} UTC`;
  showVerdict(verdict, report.findings);
  byId("facts").replaceChildren(...facts.map(([label, text]) => element("div", {}, ...definition(label, text))));
  byId("findings").replaceChildren(
    ...(report.healthy ? [message(report.verdict, "good")] : []),
    ...batchedList(report.findings, renderFinding),
    ...report.caveats.map((caveat) => message(caveat)),
  );
  byId("tabs").replaceChildren(...Object.entries(tables).map(renderTab));
  showTable();
}

// The tables

function renderTab([name, { rows }]) {
  const properties = { type: "button", id: `tab-${name}`, ariaPressed: String(name === view.table) };
  const tab = element("button", properties, `${name} `, element("span", { className: "quiet" }, rows.length));
  tab.onclick = () => {
    view.table = name;
    press(tab);
    showTable();
  };
  return tab;
}

function renderRow(row) {
  const isBad = (cell) => BAD_CELL.test(cell) && row[0] !== "BlackHoleCluster";
  return element("tr", {}, ...row.map((cell) => element("td", { tone: isBad(cell) && "error" }, ...breakable(cell))));
}

function showTable() {
  const { header = [], rows = [], notes = [] } = view.tables[view.table] ?? {};
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const matching = rows.filter((row) => {
    const text = row.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const head = element("thead", {}, element("tr", {}, ...header.map((title) => element("th", {}, title))));
  const body = element("tbody", {});
  const more = fillInBatches(body, matching, renderRow);
  byId("table").replaceChildren(
    element("div", { className: "scroller" }, element("table", {}, head, body), more),
    ...[`${matching.length} of ${rows.length} rows`, ...notes].map((note) => message(note)),
  );
}

// The timeline, and the changes of one revision

function renderValue(sign, value, tone) {
  if (value === undefined) return "";
  return element("pre", { tone }, JSON.stringify(value, null, 2).replace(/^/gm, `${sign} `));
}

function renderField({ path, before, after }) {
  const values = [renderValue("-", before, "error"), renderValue("+", after, "good")];
  return element("div", { className: "field" }, element("code", {}, ...breakable(path)), ...values);
}

function renderResource({ type, name, change, fields }, index) {
  const title = element("summary", {}, badge(change, CHANGE_TONES[change]), element("code", {}, `${type} ${name}`));
  const details = element("details", { className: "resource" }, title);
  details.addEventListener("toggle", () => details.append(...batchedList(fields, renderField)), { once: true });
  details.open = change === "changed" && index < UNFOLDED;
  return details;
}

async function showDiff(revision) {
  view.diffRequest?.abort();
  const { signal } = (view.diffRequest = new AbortController());
  byId("diff-range").textContent = `in revision ${revision}`;
  byId("diff").replaceChildren(message("Comparing…"));
  try {
    const { from, to, rejections, resources } = await load(`diff/${revision}`, signal);
    byId("diff-range").textContent = `from ${from === null ? "nothing" : `revision ${from}`} to revision ${to}`;
    // One changed route must not lie beneath a thousand new clusters.
    resources.sort((left, right) => (right.change === "changed") - (left.change === "changed"));
    byId("diff").replaceChildren(
      ...rejections.map((rejection) => message(`Envoy rejected it: ${rejection.message}`, "error")),
      ...(resources.length > 0 ? batchedList(resources, renderResource) : [message("Nothing differs.")]),
    );
  } catch (error) {
    if (!signal.aborted) byId("diff").replaceChildren(message(error.message, "error"));
  }
}

function renderTime(time) {
  return element("time", { dateTime: time, title: time }, time.slice(5, 19).replace("T", " "));
}

function renderEvent({ time, kind, message: text }) {
  const what = element("span", {}, badge(kind.replace("-", " ")), text);
  return element("div", { className: "entry", tone: EVENT_TONES[kind] ?? "note" }, renderTime(time), what);
}

function renderRevision({ revision, time, verdict, summary, pinned, controlPlane }) {
  const isRejected = verdict === "rejected";
  const name = element("strong", {}, `Revision ${revision}${pinned ? " (pinned)" : ""}`);
  const entry = element(
    "button",
    { type: "button", className: "entry", tone: isRejected ? "error" : "push", title: `From ${controlPlane}` },
    renderTime(time),
    element("span", {}, badge(isRejected ? "rejected" : "push"), name, " ", summary),
  );
  entry.onclick = () => {
    press(entry);
    showDiff(revision);
  };
  return entry;
}

async function showTimeline() {
  const { revisions, events } = await load("timeline");
  const entries = [...events, ...revisions].sort((left, right) => Date.parse(left.time) - Date.parse(right.time));
  const render = (entry) => ("revision" in entry ? renderRevision(entry) : renderEvent(entry));
  byId("timeline").replaceChildren(...entries.reverse().map(render));
  byId("diff").replaceChildren(message("No revision has been saved yet."));
  byId("timeline").querySelector("button")?.click();
}

async function refresh() {
  byId("refresh").disabled = true;
  await Promise.all([
    showOverview().catch((error) => showVerdict({ level: "UNKNOWN", text: error.message })),
    showTimeline().catch((error) => byId("timeline").replaceChildren(message(error.message, "error"))),
  ]);
  byId("refresh").disabled = false;
}

byId("refresh").onclick = refresh;
byId("filter").oninput = showTable;
refresh();
