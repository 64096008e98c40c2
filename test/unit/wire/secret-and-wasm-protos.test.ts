import protobuf from "protobufjs";
import { expect, test } from "vitest";
import sdsProto from "../../../proto/sds.proto?raw";
import wasmProto from "../../../proto/wasm.proto?raw";
import { findEnvoyType } from "../../../src/wire/envoy-schema.ts";

const TLS = "envoy.extensions.transport_sockets.tls.v3";
const CORE = "envoy.config.core.v3";
const PLUGIN = "envoy.extensions.wasm.v3";
const FILTERS = "envoy.extensions.filters";

/** For each of our messages, the ones of Envoy's that it stands for. */
const COUNTERPARTS = {
  Secret: [`${TLS}.Secret`],
  TlsCertificate: [`${TLS}.TlsCertificate`],
  CertificateValidationContext: [`${TLS}.CertificateValidationContext`],
  DataSource: [`${CORE}.DataSource`],
  PrivateKeyProvider: [`${TLS}.PrivateKeyProvider`],
  // Those of Envoy's contrib extensions are not in the package.
  PrivateKeyMethodConfig: [],
  TypedExtensionConfig: [`${CORE}.TypedExtensionConfig`],
  TypedStruct: ["udpa.type.v1.TypedStruct", "xds.type.v3.TypedStruct"],
  Wasm: [`${FILTERS}.http.wasm.v3.Wasm`, `${FILTERS}.network.wasm.v3.Wasm`],
  PluginConfig: [`${PLUGIN}.PluginConfig`],
  VmConfig: [`${PLUGIN}.VmConfig`],
  EnvironmentVariables: [`${PLUGIN}.EnvironmentVariables`],
  AsyncDataSource: [`${CORE}.AsyncDataSource`],
  LocalDataSource: [`${CORE}.DataSource`],
  RemoteDataSource: [`${CORE}.RemoteDataSource`],
  HttpUri: [`${CORE}.HttpUri`],
  HttpRbac: [`${FILTERS}.http.rbac.v3.RBAC`],
  NetworkRbac: [`${FILTERS}.network.rbac.v3.RBAC`],
};

/** Newer than the package's definitions. The end-to-end test of Wasm has Envoy read it. */
const TOO_NEW = ["failure_policy"];

const shapeOf = ({ name, id, type, repeated, map }) => ({
  name,
  id,
  repeated,
  map,
  wireType: protobuf.types.basic[type] ?? 2,
});
const ourMessages = [sdsProto, wasmProto].flatMap(
  (text) => protobuf.parse(text, { keepCase: true }).root.lookup("wire").nestedArray,
);

test.for(ourMessages.map((message) => [message.name, message]))("%s has Envoy's field numbers", ([name, message]) => {
  expect(Object.keys(COUNTERPARTS)).toContain(name);
  for (const counterpart of COUNTERPARTS[name]) {
    const theirs = findEnvoyType(counterpart).fieldsArray.map(shapeOf);
    const ours = message.fieldsArray.filter((field) => !TOO_NEW.includes(field.name)).map(shapeOf);
    expect(theirs).toEqual(expect.arrayContaining(ours));
  }
});
