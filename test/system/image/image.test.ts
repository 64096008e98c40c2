import { afterAll, beforeAll, expect, test } from "vitest";
import { cachePathOf } from "../../../src/cli/support/bundle.ts";
import { attempt, succeed } from "../../support/run-program.ts";
import { until } from "../../support/until.ts";
import { BUILD_TIMEOUT_MS, buildImage, ISTIO_RELEASE } from "./build.ts";
import { startCluster } from "./cluster.ts";
import { PODMAN_RUN } from "./pod.ts";

const REVIEWS = "http://reviews:9080/";
const CALLED_BY_CLIENT = /^200 .*URI=spiffe:\/\/cluster.local\/ns\/default\/sa\/client/;

let image;
beforeAll(async () => {
  image = await buildImage();
}, 2 * BUILD_TIMEOUT_MS);
afterAll(() => image && attempt(["podman", "rmi", image]));

const inImage = (...args) => succeed([...PODMAN_RUN, "--rm", "--network=none", "--read-only", ...args]);
const inShell = (script) => inImage("--user=0", "--cap-add=DAC_OVERRIDE", "--entrypoint=sh", image, "-ec", script);

test("its entry point is Holdfast on Node 24, as user 1337", async () => {
  expect(await inImage(image, "version")).toMatch(/Holdfast .*Node\.js v24\./);
  expect(await inImage("--entrypoint=id", image)).toMatch(/^uid=1337\(istio-proxy\) gid=1337\(istio-proxy\)/);
});

test("it reports the Istio release of the image that Envoy came from", async () => {
  expect(await inImage(image, "version", "--short")).toBe(`client version: ${ISTIO_RELEASE.version}\n`);
  const pod = ["--env=POD_NAME=app", "--env=POD_NAMESPACE=default", "--env=INSTANCE_IP=192.0.2.1"];
  const { metadata } = JSON.parse(await inImage(...pod, image, "bootstrap")).node;
  expect(metadata).toMatchObject({ ISTIO_VERSION: ISTIO_RELEASE.version, ISTIO_PROXY_SHA: ISTIO_RELEASE.proxySha });
});

test("it has the programs that drain hooks and traffic capture call", async () => {
  const printed = await inShell("curl --version; netstat --version; nft --version; iptables --version");
  expect(printed).toMatch(/^curl .*^net-tools .*^nftables .*^iptables /ms);
});

test("it holds a code cache that the agent can read", async () => {
  const readable = async (pattern) => {
    const files = await inImage("--entrypoint=find", image, "/usr/local/lib/holdfast", "-name", pattern, "-readable");
    return files.trim().split("\n");
  };
  const caches = await readable("*.cache");
  expect(caches).toContain("/usr/local/lib/holdfast/commands/proxy.cache");
  const chunks = await readable("proxy.*cjs");
  expect(caches.sort(), "one for each chunk, and no other").toEqual(chunks.map(cachePathOf).sort());
});

test("it holds the notices, and no npm, compiler or stock agent", async () => {
  const files = (await inShell("find / -xdev ! -type d")).split("\n");
  const named = (pattern) => files.filter((file) => pattern.test(file));
  expect(named(/\/bin\/(npm|npx|corepack|yarn|cc|gcc|g\+\+|clang|ld|make|tsc|esbuild)$|\/node_modules\//)).toEqual([]);
  expect(named(/pilot-agent/)).toEqual(["/usr/local/bin/pilot-agent"]);
  expect(await inShell("readlink -f /usr/local/bin/pilot-agent")).toBe("/usr/local/lib/holdfast/holdfast.cjs\n");
  expect(named(/\/holdfast\/(LICENSE|THIRD-PARTY-NOTICES.txt)$/)).toHaveLength(2);
});

test("as istio-init and istio-proxy, it restarts and serves while the control plane is down", async (t) => {
  const { node, controlPlane, client, reviews } = await startCluster(t, image);
  const untilBoth = (status) => Promise.all([client.untilStatus(status), reviews.untilStatus(status)]);
  await untilBoth({ ready: true, config: { source: "live" }, saved: { overlay: false }, state: { savesKeys: true } });
  expect(await client.call(REVIEWS)).toMatch(CALLED_BY_CLIENT);
  expect((await client.exec("cat", "/proc/1/status")).stdout).toMatch(/^Uid:\t1337\t.*^CapEff:\t0+$/ms);
  expect((await client.exec("netstat", "-plnt")).stdout).toMatch(/:15020 .* 1\/pilot-agent/);
  expect((await client.exec("touch", "/tmp/file")).stderr).toContain("Read-only file system");

  // The checks of docs/kubernetes.md.
  expect((await client.exec("holdfast", "status")).stdout).toMatch(/^OK: serving live config.*with the key\n/s);
  expect(await client.exec("holdfast", "doctor")).toMatchObject({ code: 0 });

  await controlPlane.kill();
  await untilBoth({ config: { source: "stale" } });
  await client.signalSidecar("KILL");
  await reviews.exec("holdfast", "request", "--debug-port", "15020", "POST", "quitquitquit");
  expect(await reviews.untilSidecarExits()).toBe(0);
  for (const pod of [client, reviews]) await pod.startSidecar();
  await untilBoth({ ready: true, config: { source: "saved" }, certificate: { source: "saved" } });
  expect(await client.call(REVIEWS)).toMatch(CALLED_BY_CLIENT);
  expect(await reviews.probe(node, "15021/healthz/ready")).toMatch(/^200/);
  expect(await reviews.probe(node, "15020/app-health/app/livez")).toMatch(/^200/);
  expect((await client.exec("holdfast", "history")).stdout).toContain("accepted");

  await controlPlane.restart();
  await untilBoth({ config: { source: "live" } });
  await until(async () => expect(await client.call(REVIEWS)).toMatch(CALLED_BY_CLIENT));

  // The injector's postStart and preStop hooks, and then the end of the Pod.
  expect(await client.exec("pilot-agent", "wait")).toMatchObject({ code: 0 });
  expect(await client.exec("pilot-agent", "request", "--debug-port=15020", "POST", "drain")).toMatchObject({ code: 0 });
  expect(await client.signalSidecar("TERM")).toBe(0);
}, 600_000);

test("Pods captured by native nftables serve DNS and mutual TLS", async (t) => {
  const { node, client, reviews } = await startCluster(t, image, { captureFlags: ["--native-nftables"] });
  await Promise.all([client, reviews].map((pod) => pod.untilStatus({ ready: true })));
  // Only the sidecar knows the name, and only mutual TLS tells the app who called.
  await until(async () => expect(await client.call(REVIEWS)).toMatch(CALLED_BY_CLIENT));
  await expect(reviews.probe(node, "9080/"), "a call in plain text").rejects.toThrow(/fetch failed/);

  for (const pod of [client, reviews]) expect(await pod.inNetwork("iptables-nft-save")).not.toContain("ISTIO");
  const chainOf = (pod, name) => pod.inNetwork("nft", "list", "chain", "inet", "istio-proxy-nat", name);
  expect(await chainOf(client, "istio-output-dns")).toMatch(/udp dport 53 counter packets [1-9]/);
  expect(await chainOf(reviews, "istio-in-redirect")).toMatch(/counter packets [1-9]/);
}, 600_000);
