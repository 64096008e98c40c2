import { expect, test } from "vitest";
import { call } from "../../support/http.ts";
import { claimPort } from "../../support/ports.ts";
import { createSidecar } from "../../support/sidecar.ts";
import { until } from "../../support/until.ts";
import { accessLogLine, callService, istio, serviceEntry, startEchoApp, startFolderMesh } from "./support.ts";

const CLIENT_ID = "spiffe://cluster.local/ns/default/sa/client";
const REVIEWS_IP = "127.0.0.2";

const peerAuthentication = (mode, more = {}) => istio("PeerAuthentication", "default", { mtls: { mode }, ...more });
const clientTls = (mode) => istio("DestinationRule", "reviews", { host: "reviews", trafficPolicy: { tls: { mode } } });

/** The identity that the app was told of, `"plain text"`, or the status of a failure. */
function callerOf({ status, body }) {
  if (status !== 200) return status;
  return /URI=([^;,]+)/.exec(JSON.parse(body).headers["x-forwarded-client-cert"])?.[1] ?? "plain text";
}

test("PeerAuthentication decides who gets in, and the caller's sidecar follows it", async (t) => {
  const [port, app] = [await claimPort(), await startEchoApp(t, "reviews")];
  const reviewsAs = (serviceAccount) => [serviceEntry("reviews", port, [{ address: REVIEWS_IP, serviceAccount }])];
  const listening = istio("Sidecar", "reviews", {
    workloadSelector: { labels: { app: "reviews" } },
    ingress: [{ port: { number: port, protocol: "HTTP" }, defaultEndpoint: `127.0.0.1:${app.port}` }],
    egress: [{ hosts: ["~/*"] }],
  });
  const mesh = await startFolderMesh(t, { "service.yaml": reviewsAs("reviews"), "sidecar.yaml": [listening] });
  // One of each variant of xDS, as in a mesh that is being upgraded.
  const [client, reviews] = await Promise.all([
    mesh.addSidecar(t, { env: { ISTIO_DELTA_XDS: "false" } }),
    mesh.addSidecar(t, { name: "reviews", ip: REVIEWS_IP }),
  ]);
  const callers = async () => ({
    inMesh: callerOf(await callService("reviews", port)),
    outside: callerOf(await call(port, "/", { host: REVIEWS_IP })),
  });
  // The caller's sidecar may still hold a connection that was made under the last policy.
  const expectCallers = (expected) => until(async () => expect(await callers()).toEqual(expected));

  expect(await callers()).toEqual({ inMesh: CLIENT_ID, outside: "plain text" });

  await mesh.apply("policy.yaml", [peerAuthentication("STRICT")]);
  await expectCallers({ inMesh: CLIENT_ID, outside: 0 });
  expect(await accessLogLine(reviews, "filter_chain_not_found")).toContain(" NR ");

  await mesh.apply("policy.yaml", [peerAuthentication("STRICT"), clientTls("DISABLE")]);
  await expectCallers({ inMesh: 503, outside: 0 });

  const exception = {
    selector: { matchLabels: { app: "reviews" } },
    portLevelMtls: { [port]: { mode: "PERMISSIVE" } },
  };
  await mesh.apply("policy.yaml", [peerAuthentication("STRICT", exception), clientTls("ISTIO_MUTUAL")]);
  await expectCallers({ inMesh: CLIENT_ID, outside: "plain text" });

  await mesh.apply("policy.yaml", [peerAuthentication("DISABLE")]);
  await expectCallers({ inMesh: "plain text", outside: "plain text" });

  // The server has a good certificate, but not the identity that its service names.
  await mesh.apply("policy.yaml", [peerAuthentication("STRICT")]);
  await mesh.apply("service.yaml", reviewsAs("someone-else"));
  expect((await callService("reviews", port, "/wrong-server")).status).toBe(503);
  expect(await accessLogLine(client, "/wrong-server")).toMatch(/ 503 \S*UF\S* .*CERTIFICATE_VERIFY_FAILED/);
});

test("a sidecar with another account's token gets no config, and is told why", async (t) => {
  const mesh = await startFolderMesh(t, {});
  const controlPlane = await mesh.credentialsFor("ratings");
  const sidecar = await createSidecar(t, { controlPlane, name: "reviews" });
  sidecar.start();
  await sidecar.untilStatus({ ready: false, config: { source: "none" }, upstream: { cause: "permission-denied" } });
  expect(mesh.log()).toContain("the caller is default/ratings, but its node says default/reviews");
  expect(mesh.log()).not.toContain(controlPlane.token.split(".")[2]);
});
