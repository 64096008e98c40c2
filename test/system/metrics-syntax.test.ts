import { spawnSync } from "node:child_process";
import { Counter, Gauge, Histogram, Registry, Summary } from "prom-client";
import { expect, test } from "vitest";
import { call, startApp } from "../support/http.ts";
import { startMesh, untilAnswers } from "../support/mesh.ts";

/** promtool exits with this when the syntax is right and it only dislikes some names, as it does Envoy's and Istio's. */
const STYLE_ONLY = 3;

function promtool(input) {
  const { error, status, stderr } = spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" });
  if (error) throw error;
  return { parses: status === 0 || status === STYLE_ONLY, complaints: stderr };
}

/** A real client library's OpenMetrics, with exemplars. */
function openMetrics(app) {
  const registry = new Registry(Registry.OPENMETRICS_CONTENT_TYPE);
  const options = (name) => ({ name, help: 'A "quoted" help.', labelNames: ["app"], registers: [registry] });
  const sample = { labels: { app }, value: 1, exemplarLabels: { trace_id: "abc" } };
  new Counter({ ...options("orders"), enableExemplars: true }).inc(sample);
  new Histogram({ ...options("wait_seconds"), enableExemplars: true }).observe(sample);
  new Summary(options("size_bytes")).observe({ app }, 2);
  new Gauge(options("stock")).set({ app }, 3);
  return registry.metrics();
}

test("promtool parses a merge of the agent, Envoy, two OpenMetrics apps and a sloppy one that dies in mid-line", async (t) => {
  const bodies = [await openMetrics("a"), await openMetrics("b")];
  expect(promtool(bodies.join("")).parses, "joined as they are, they do not parse").toBe(false);
  const serve = (body) => (_request, response) => {
    response.writeHead(200, { "content-type": Registry.OPENMETRICS_CONTENT_TYPE }).end(body);
  };
  const sloppy = Buffer.from('# HELP a.b Dots.\nfiles{path="C:\\caf\xe9"} 1\nwhole 1\ncut{label="va', "latin1");
  const dying = (_request, response) => response.write(sloppy, () => response.socket.end());
  const ports = await Promise.all([serve(bodies[0]), dying, serve(bodies[1])].map((app) => startApp(t, app)));
  const env = { ISTIO_PROMETHEUS_ANNOTATIONS: JSON.stringify({ targets: ports.map((port) => ({ port: `${port}` })) }) };
  const { sidecar, reviews } = await startMesh(t, { env });
  await untilAnswers(reviews.port, "reviews");

  for (const accept of ["*/*", "application/openmetrics-text;version=1.0.0", "application/vnd.google.protobuf"]) {
    const { body } = await call(sidecar.ports.status, "/stats/prometheus", { headers: { accept } });
    expect(body).toMatch(/holdfast_.*envoy_.*orders_total\{app="a"\} 1\n.*whole 1\n.*orders_total\{app="b"\} 1\n/s);
    const { parses, complaints } = promtool(body);
    expect(parses, complaints).toBe(true);
    expect(complaints, "our own names follow the conventions too").not.toMatch(/^holdfast_/m);
  }
});
