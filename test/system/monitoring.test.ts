import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Child } from "../../src/demo/child.ts";
import { call } from "../support/http.ts";
import { startMesh, untilSaved } from "../support/mesh.ts";
import { PANEL_QUERIES, projectPath } from "../support/monitoring.ts";
import { claimPort } from "../support/ports.ts";
import { badCluster } from "../support/resources.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";
import { until } from "../support/until.ts";

/** A Prometheus that has the rules, and scrapes the sidecar as the Pod `client`. Gives a function that queries it. */
async function startPrometheus(t, sidecar) {
  const [directory, port] = [temporaryDirectory(t), await claimPort()];
  const target = { targets: [`127.0.0.1:${sidecar.ports.status}`], labels: { namespace: "default", pod: "client" } };
  const config = {
    global: { scrape_interval: "2s", evaluation_interval: "1s" },
    rule_files: [projectPath("deploy/monitoring/alerts.yaml")],
    scrape_configs: [{ job_name: "pods", metrics_path: "/stats/prometheus", static_configs: [target] }],
  };
  writeFiles(directory, { "prometheus.yaml": JSON.stringify(config) });
  const flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", `--web.listen-address=127.0.0.1:${port}`];
  const env = { PATH: process.env.PATH };
  const server = new Child({ command: ["prometheus", ...flags], directory, env, logFile: join(directory, "log") });
  t.onTestFinished(() => server.kill());
  return async (query) => {
    const { status, body } = await call(port, `/api/v1/query?${new URLSearchParams({ query })}`);
    expect(status, body).toBe(200);
    return JSON.parse(body).data.result;
  };
}

/** As Grafana fills them in. */
function withVariables(query) {
  return query.replaceAll("$namespace", "default").replaceAll("$pod", ".*").replaceAll("$__rate_interval", "1m");
}

test.for([
  ["check", "rules", "--lint-fatal", "alerts.yaml"],
  ["test", "rules", "alerts.test.yaml"],
])("promtool %s %s passes", (args) => {
  const options = { cwd: projectPath("deploy/monitoring"), encoding: "utf8" };
  const { error, status, stdout, stderr } = spawnSync("promtool", args, options);
  expect(status, error?.message ?? stdout + stderr).toBe(0);
});

test("in a real Prometheus, a sidecar's bad day raises the alerts and fills every panel", async (t) => {
  const { sidecar, controlPlane } = await startMesh(t);
  const query = await startPrometheus(t, sidecar);
  // Most are still pending: promtool's tests cover how long each waits.
  const raised = async () => (await query("ALERTS")).map(({ metric }) => metric.alertname).sort();
  const untilRaised = (...names) => until(async () => expect(await raised()).toEqual(names));
  await until(async () => expect(await query("min_over_time(holdfast_upstream_connected[1m]) == 1")).toHaveLength(1));
  expect(await raised()).toEqual([]);

  await sidecar.cli("pin");
  await untilRaised("HoldfastConfigPinned");
  await sidecar.cli("unpin");
  await untilRaised();

  await untilSaved(sidecar, () => controlPlane.put(badCluster("bad")), { overlay: true });
  await untilRaised("HoldfastConfigRejected");

  await controlPlane.goDown();
  process.kill(sidecar.envoyPid(), "SIGKILL");
  const expected = ["HoldfastControlPlaneLost", "HoldfastEnvoyRestarted"];
  await until(async () => expect(await raised()).toEqual(expect.arrayContaining(expected)));
  for (const panel of PANEL_QUERIES) {
    await until(async () => expect(await query(withVariables(panel)), panel).not.toEqual([]));
  }
});
