import { expect, test } from "vitest";
import { encodeResource, envoyRoot, findEnvoyType } from "../../../src/wire/envoy-schema.ts";
import { CDS, LDS, TYPE_URL_PREFIX } from "../../../src/wire/type-urls.ts";

const TCP_PROXY = `${TYPE_URL_PREFIX}envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy`;

function decode(typeUrl, bytes) {
  const type = findEnvoyType(typeUrl);
  return type.toObject(type.decode(bytes), { enums: String, longs: Number });
}

test("durations, wrappers, enums and structs are written from their short forms", () => {
  const bytes = encodeResource(CDS, {
    name: "reviews",
    type: "EDS",
    connect_timeout: "1.5s",
    alt_stat_name: undefined,
    per_connection_buffer_limit_bytes: 0,
    metadata: { filter_metadata: { istio: { hosts: ["a", 1, true, null] } } },
  });
  const values = [{ stringValue: "a" }, { numberValue: 1 }, { boolValue: true }, { nullValue: "NULL_VALUE" }];
  expect(decode(CDS, bytes)).toEqual({
    name: "reviews",
    type: "EDS",
    connect_timeout: { seconds: 1, nanos: 500_000_000 },
    per_connection_buffer_limit_bytes: { value: 0 },
    metadata: { filter_metadata: { istio: { fields: { hosts: { listValue: { values } } } } } },
  });
});

test("an Any holds the encoded message that its @type names", () => {
  const filters = [{ name: "tcp", typed_config: { "@type": TCP_PROXY, cluster: "db" } }];
  const any = decode(LDS, encodeResource(LDS, { filter_chains: [{ filters }] })).filter_chains[0].filters[0];
  expect(any.typed_config.type_url).toBe(TCP_PROXY);
  expect(decode(TCP_PROXY, any.typed_config.value)).toEqual({ cluster: "db" });
});

test.each([
  [{ nmae: "x" }, 'envoy.config.cluster.v3.Cluster has no field "nmae"'],
  [{ type: "EDSS" }, "has no value EDSS"],
  [{ connect_timeout: 5 }, "expected a duration"],
  [{ transport_socket: { typed_config: { "@type": "example.com/Nothing" } } }, "has no message example.com/Nothing"],
])("a mistake in %j is named", (cluster, message) => {
  expect(() => encodeResource(CDS, cluster)).toThrow(message);
});

test("every field of the schema resolves", () => {
  expect(() => envoyRoot().resolveAll()).not.toThrow();
});
