import { expect, test } from "vitest";
import { call } from "../support/http.ts";
import { startMesh } from "../support/mesh.ts";
import { ALERTS, PANEL_QUERIES, readProjectFile, VARIABLE_QUERIES } from "../support/monitoring.ts";

/** Prometheus adds these to what it scrapes. */
const TARGET_LABELS = ["namespace", "pod"];

const matchesOf = (text, pattern) => [...text.matchAll(pattern)].map(([, ...groups]) => groups);

/** The agent's part of a scrape: each metric's type, and the values seen of each of its labels. */
function parseScrape(text) {
  const metrics = new Map();
  for (const [name, type] of matchesOf(text, /^# TYPE (?!envoy_)(\w+) (\w+)$/gm)) {
    const labelSets = matchesOf(text, new RegExp(`^${name}\\{(.*)\\} `, "gm")).join();
    const labels = {};
    for (const [label, value] of matchesOf(labelSets, /(\w+)="(.*?)"/g)) (labels[label] ??= []).push(value);
    metrics.set(name, { type, labels });
  }
  return metrics;
}

function documentedMetrics() {
  const rows = matchesOf(
    readProjectFile("docs/metrics.md"),
    /^\| `(\w+)(?:\{(.+?)\})?` +\| (counter|gauge|histogram) /gm,
  );
  return new Map(rows.map(([name, labels, type]) => [name, { type, labels: labels?.split(",") ?? [] }]));
}

/** In PromQL without its strings, a word that no bracket follows is a metric, a label or an operator. */
function metricsIn(query) {
  const bare = query.replace(/\{.*?\}|\[.*?\]|\b(by|without|on|ignoring) \(.*?\)/g, " ");
  const words = matchesOf(bare, /\b([a-z_]\w*)\b(?! *\()/gi).flat();
  return words.filter((word) => !["and", "or", "unless", ...TARGET_LABELS].includes(word));
}

/** Each value that a selector asks for, as [metric, label, value]. */
function labelValuesIn(query) {
  return matchesOf(query, /(\w+)\{(.*?)\}/g).flatMap(([name, matchers]) =>
    matchesOf(matchers, /(\w+)[=!~]+"(.*?)"/g)
      .filter(([label]) => !TARGET_LABELS.includes(label))
      .flatMap(([label, values]) => values.split("|").map((value) => [name, label, value])),
  );
}

test("the manual lists what a running sidecar exports, and the alerts and the dashboard use nothing else", async (t) => {
  const { sidecar } = await startMesh(t);
  const exported = parseScrape((await call(sidecar.ports.status, "/stats/prometheus")).body);

  const documented = documentedMetrics();
  const typesOf = (metrics) => Object.fromEntries([...metrics].map(([name, { type }]) => [name, type]));
  expect(typesOf(documented), "docs/metrics.md").toEqual(typesOf(exported));
  for (const [name, { labels }] of exported) {
    // A counter with labels has no series to show them until it has counted.
    if (Object.keys(labels).length > 0) expect(documented.get(name).labels, name).toEqual(Object.keys(labels));
  }

  for (const query of [...ALERTS.map(({ expr }) => expr), ...PANEL_QUERIES, ...VARIABLE_QUERIES]) {
    expect(metricsIn(query), query).not.toEqual([]);
    for (const name of metricsIn(query)) expect([...exported.keys()], query).toContain(name);
    for (const [name, label, value] of labelValuesIn(query)) {
      expect(exported.get(name).labels[label], query).toContain(value);
    }
  }
});

test("each alert is in the manual, has a unit test, and links to an entry of the runbook", () => {
  const headings = matchesOf(readProjectFile("docs/runbook.md"), /^## (.+)$/gm).flat();
  const entries = headings.map((heading) => `docs/runbook.md#${heading.toLowerCase().replaceAll(" ", "-")}`);
  for (const { alert, annotations } of ALERTS) {
    expect(entries, alert).toContain(annotations.runbook_url);
    expect(readProjectFile("docs/metrics.md")).toContain(`[${alert}](${annotations.runbook_url.replace("docs/", "")})`);
    expect(readProjectFile("deploy/monitoring/alerts.test.yaml")).toContain(`- alertname: ${alert}\n`);
  }
});
