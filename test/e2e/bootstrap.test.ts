import { execFile } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { findEnvoy } from "../../src/demo/find-envoy.ts";
import { holdfast } from "../support/command.ts";
import { podFile, POD_VARIABLES } from "../support/context.ts";
import { call } from "../support/http.ts";
import { startMesh } from "../support/mesh.ts";
import { claimPort } from "../support/ports.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";
import { until } from "../support/until.ts";

const MUTUAL = { mode: "MUTUAL", clientCertificate: "/c", privateKey: "/k", subjectAltNames: ["collector"] };
const LOAD_REPORTS = { api_type: "GRPC", grpc_services: [{ envoy_grpc: { cluster_name: "xds-grpc" } }] };

/** Between them they use every template but the waypoint's, which needs Istio's build of Envoy. */
const KINDS = {
  "a gateway on state of the world, with Zipkin and every stats annotation": {
    args: ["router", "--log_as_json", "--outlierLogPath=/dev/null"],
    env: {
      ISTIO_DELTA_XDS: "false",
      COMPLIANCE_POLICY: "fips-140-2",
      ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL: "true",
      EXIT_ON_ZERO_ACTIVE_CONNECTIONS: "true",
      ISTIO_META_LOAD_STATS_CONFIG_JSON: JSON.stringify(LOAD_REPORTS),
    },
    proxyConfig: { tracing: { zipkin: { address: "127.0.0.1:9411" }, tlsSettings: { mode: "SIMPLE" } } },
    annotations: {
      "sidecar.istio.io/statsInclusionPrefixes": 'listener.{pod_ip},a"b,',
      "sidecar.istio.io/statsInclusionRegexps": ".*outlier_detection\\..*",
      "sidecar.istio.io/extraStatTags": "tenant,odd(name",
      "sidecar.istio.io/statsHistogramBuckets": '{"istiocustom":[1,5,50]}',
      "sidecar.istio.io/statsFlushInterval": "1m",
      "sidecar.istio.io/statsEvictionInterval": "2m",
    },
  },
  "a dual-stack sidecar with Datadog, both services, self discovery and external SDS": {
    env: {
      INSTANCE_IP: "fd00::7",
      HOST_IP: "::1",
      ISTIO_DUAL_STACK: "true",
      ISTIO_META_ENABLE_SELF_DISCOVERY: "true",
      METRICS_LOCALHOST_ACCESS_ONLY: "true",
      WORKLOAD_IDENTITY_SOCKET_FILE: "spire.sock",
    },
    proxyConfig: {
      tracing: { datadog: { address: "$(HOST_IP):8126" }, tlsSettings: { mode: "SIMPLE", insecureSkipVerify: true } },
      envoyMetricsService: { address: "127.0.0.1:1", tlsSettings: MUTUAL, tcpKeepalive: { probes: 3, time: "1m" } },
      envoyAccessLogService: { address: "127.0.0.1:2", tlsSettings: { mode: "ISTIO_MUTUAL" } },
      proxyMetadata: { METRICS_LOCALHOST_ACCESS_ONLY: "true" },
      statsCompression: false,
    },
  },
};

test.for(Object.entries(KINDS))("Envoy accepts the bootstrap of %s", async ([, pod], t) => {
  const { args = [], env, proxyConfig, annotations = {} } = pod;
  const cwd = temporaryDirectory(t);
  writeFiles(cwd, { "etc/istio/pod/annotations": podFile(annotations) });
  const variables = { ...POD_VARIABLES, ...env, PROXY_CONFIG: JSON.stringify(proxyConfig) };
  const printed = await holdfast(["bootstrap", ...args], { cwd, env: variables });
  expect(printed).toMatchObject({ code: 0, stderr: "" });
  writeFiles(cwd, { "bootstrap.json": printed.stdout });
  // Without --allow-unknown-static-fields, so that a misspelled field fails.
  const { stdout } = await promisify(execFile)(findEnvoy(), ["--mode", "validate", "-c", "bootstrap.json"], { cwd });
  expect(stdout).toContain("OK");
});

function scrapeOverTls(port, path, credentials) {
  return new Promise((resolve) => {
    // The certificate names a SPIFFE id, not a host.
    const options = {
      host: "127.0.0.1",
      port,
      path,
      agent: false,
      checkServerIdentity: () => undefined,
      ...credentials,
    };
    get(options, async (response) => resolve((await response.toArray()).join(""))).on("error", () =>
      resolve("refused"),
    );
  });
}

test("a running sidecar tags its stats, feeds statsd, and guards its secure metrics ports", async (t) => {
  const statsd = createSocket("udp4");
  await once(statsd.bind(0, "127.0.0.1"), "listening");
  t.onTestFinished(() => void statsd.close());
  const firstStat = once(statsd, "message");
  const [securePort, mergedPort] = [await claimPort(), await claimPort()];
  const { controlPlane, sidecar } = await startMesh(t, {
    env: { ENVOY_SECURE_METRICS_PORT: String(securePort), ENVOY_SECURE_MERGED_METRICS_PORT: String(mergedPort) },
    proxyConfig: { statsdUdpAddress: `127.0.0.1:${statsd.address().port}` },
    files: { "etc/istio/pod/annotations": podFile({ "sidecar.istio.io/statsFlushInterval": "200ms" }) },
  });

  expect((await call(sidecar.ports.envoyStatus, "/healthz/ready")).status).toBe(200);
  const plain = await call(sidecar.ports.envoyPrometheus, "/stats/prometheus");
  expect(plain.body).toContain('envoy_cluster_upstream_cx_total{cluster_name="xds-grpc"}');
  expect(String((await firstStat)[0])).toMatch(/^envoy\./);

  const { chain, key } = controlPlane.authority.issue(["spiffe://cluster.local/ns/monitoring/sa/prometheus"]);
  const inMesh = { ca: controlPlane.root, cert: chain, key };
  await until(async () =>
    expect(await scrapeOverTls(securePort, "/stats/prometheus", inMesh)).toContain("envoy_server_live"),
  );
  expect(await scrapeOverTls(mergedPort, "/metrics", inMesh)).toContain("istio_agent_");
  expect(await scrapeOverTls(securePort, "/stats/prometheus", { ca: controlPlane.root })).toBe("refused");

  // Beside the live agent, `bootstrap` prints what that agent wrote.
  for (const [file, ...flags] of [["envoy-rev.json"], ["grpc-bootstrap.json", "--grpc"]]) {
    const written = readFileSync(join(sidecar.directory, "etc/istio/proxy", file), "utf8");
    expect((await sidecar.cli("bootstrap", ...flags)).stdout).toBe(written);
  }
});

test("one failed start lists every problem, and warns of the flag that it ignored", async (t) => {
  const env = { ...POD_VARIABLES, PROXY_CONFIG: "drainDuration: 45", ISTIO_META_ENABLE_HBONE: "yes", POD_NAME: "a~b" };
  const args = ["proxy", "gateway", "--templateFile=a.tmpl", "--retired", "value"];
  const { code, stdout, stderr } = await holdfast(args, { cwd: temporaryDirectory(t), env });
  expect(code).toBe(255);
  for (const words of [
    "invalid node type",
    "missing parts",
    "drainDuration",
    "ISTIO_META_ENABLE_HBONE",
    "Go template",
  ]) {
    expect(stderr).toContain(words);
  }
  expect(stdout).toMatch(/\twarn\t.*unknown flag --retired/);
});

test("version gives the Istio release in pilot-agent's forms, and our own beside it", async () => {
  const [short, json] = await Promise.all([holdfast(["version", "-s"]), holdfast(["version", "-o", "json"])]);
  const { version } = JSON.parse(readFileSync(join(import.meta.dirname, "../../package.json"), "utf8"));
  expect(short.stdout).toBe("client version: 1.31.0\n");
  expect(JSON.parse(json.stdout).clientVersion).toMatchObject({ version: "1.31.0", holdfast_version: version });
});
