// Orders of events that the simulation hardly meets, since a control plane that is up repairs them with a resync.
import { expect, test } from "vitest";
import { CDS, EDS, LDS, RDS } from "../../../src/wire/type-urls.ts";
import { Machine } from "../../../src/xds/on-demand/core/machine.ts";
import { backend, httpFilter, httpListener, outbound, routesTo } from "../../support/outbound.ts";

/** An Envoy that has accepted its config, with a route to `shop`, and neither `shop` nor `auth` loaded. */
function serving() {
  const machine = new Machine({ inUse: [], bootstrap: Buffer.alloc(0) });
  let nonces = 0;
  /** Gives what Envoy is sent over ADS. */
  const tell = (event) => machine.handle(event, 0).filter(({ kind }) => kind === "respond");
  const request = (typeUrl, fields) => tell({ kind: "request", request: { typeUrl, ...fields } });
  const ack = (sent) => sent.flatMap(({ response, nonce }) => request(response.typeUrl, { nonce }));
  const push = (typeUrl, resources, removed = []) => {
    const nonce = `pushed-${++nonces}`;
    const bodies = new Map(resources.map(({ name, body }) => [name, { version: "", body }]));
    return tell({ kind: "response", nonce, response: { typeUrl, version: "1", nonce, resources: bodies, removed } });
  };
  const [clusters, endpoints] = [0, 1].map((index) => ["shop", "auth"].map((name) => backend(name, 80)[index]));
  request(CDS);
  ack(push(CDS, clusters));
  push(EDS, endpoints);
  request(LDS);
  ack(push(LDS, [httpListener(80)]));
  request(RDS, { names: ["80"] });
  ack(push(RDS, [routesTo("shop")]));
  const reconnect = () => {
    tell({ kind: "disconnected" });
    return [...request(CDS), ...request(LDS), ...request(RDS, { names: ["80"] })];
  };
  return { tell, ack, push, reconnect };
}

const namesIn = (sent, typeUrl) =>
  sent.flatMap(({ response }) => (response.typeUrl === typeUrl ? [...response.resources.keys()] : []));

test("a listener is held back until Envoy has ACKed the cluster that its filter calls", () => {
  const { ack, push } = serving();
  const grpc_service = { envoy_grpc: { cluster_name: outbound("auth") } };
  const filters = [httpFilter("authorize", "ext_authz.v3.ExtAuthz", { grpc_service, failure_mode_allow: true })];
  const sent = push(LDS, [httpListener(80, { filters })]);
  expect([namesIn(sent, CDS), namesIn(sent, LDS)]).toEqual([[outbound("auth")], []]);
  expect(namesIn(ack(sent), LDS)).toEqual(["http"]);
});

test("a cluster that was on its way when Envoy's stream broke is sent again, with no control plane", () => {
  const { tell, reconnect } = serving();
  const demand = (request) => tell({ kind: "demand", streamId: 1, request: { typeUrl: CDS, ...request } });
  demand({ names: [outbound("shop")] });
  expect(namesIn(demand({ nonce: "first" }), CDS)).toEqual([outbound("shop")]);
  expect(namesIn(reconnect(), CDS)).toEqual([outbound("shop")]);
});

test("so is a route that was to stop asking for a deleted cluster", () => {
  const { push, reconnect } = serving();
  expect(namesIn(reconnect(), RDS), "an unedited route needs no resend").toEqual([]);
  const lost = push(CDS, [], [outbound("shop")]).filter(({ response }) => response.typeUrl === RDS);
  const again = reconnect().filter(({ response }) => response.typeUrl === RDS);
  expect(namesIn(again, RDS)).toEqual(["80"]);
  expect(again[0].response.resources).toEqual(lost[0].response.resources);
});
