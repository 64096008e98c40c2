// The bundle's edits to grpc-js and proto-loader, against each as it is published.
import { createRequire } from "node:module";
import { build } from "esbuild";
import fc from "fast-check";
import { expect, test } from "vitest";
import { grpcPatch } from "../../../scripts/grpc-patch.mjs";
import descriptor from "../../../src/wire/generated/descriptor.json";

const require = createRequire(import.meta.url);

async function loadBothWays(file) {
  const path = require.resolve(file);
  const options = { entryPoints: [path], platform: "node", write: false, plugins: [grpcPatch] };
  const module = { exports: {} };
  const [{ text }] = (await build(options)).outputFiles;
  new Function("module", "exports", "require", text)(module, module.exports, createRequire(path));
  return { patched: module.exports, published: require(path) };
}

const decoders = await loadBothWays("@grpc/grpc-js/build/src/stream-decoder.js");
const servers = await loadBothWays("@grpc/grpc-js/build/src/server-interceptors.js");
const loaders = await loadBothWays("@grpc/proto-loader");

function frameWith(server, message) {
  const call = { handler: { serialize: (bytes) => bytes } };
  return server.BaseServerInterceptingCall.prototype.serializeMessage.call(call, message);
}

const anyMessage = fc
  .tuple(fc.oneof(fc.nat(20), fc.nat(200_000)), fc.uint8Array({ minLength: 1 }))
  .map(([size, pattern]) => Buffer.alloc(size, pattern));

test("a stream gives the same frames, however it is cut into pieces", () => {
  const pieceSizes = fc.array(fc.oneof(fc.nat(6), fc.nat(100_000)));
  const property = fc.property(fc.array(anyMessage), fc.boolean(), pieceSizes, (messages, isCompressed, sizes) => {
    const frames = messages.map((message) => frameWith(servers.published, message).fill(Number(isCompressed), 0, 1));
    const decoder = new decoders.patched.StreamDecoder(-1);
    let rest = Buffer.concat(frames);
    const decoded = [...sizes, Infinity].flatMap((size) => {
      const piece = rest.subarray(0, size);
      rest = rest.subarray(size);
      return decoder.write(piece);
    });
    expect(decoded.map((frame, index) => frame.equals(frames[index]))).toEqual(frames.map(() => true));
  });
  fc.assert(property);
});

test("a message over the limit is still refused by its header alone", () => {
  const header = Buffer.from([0, 0xff, 0xff, 0xff, 0xff]);
  expect(() => new decoders.patched.StreamDecoder(1024).write(header)).toThrow(/4294967295 vs 1024/);
});

test("a large message is relayed in the memory that it arrived in", () => {
  const sent = frameWith(servers.published, Buffer.alloc(100_000, "route"));
  const [received] = new decoders.patched.StreamDecoder(-1).write(sent);
  const relayed = frameWith(servers.patched, received.subarray(5));
  expect(relayed.buffer).toBe(received.buffer);
  expect(relayed.equals(sent)).toBe(true);
});

test.for([
  ["with something after it", 5, 50],
  ["with something before it", 10, 100],
  ["with no room for a header", 0, 95],
])("a message %s is copied, and its neighbours are untouched", ([, start, end]) => {
  const memory = Buffer.alloc(100, 7);
  const message = memory.subarray(start, end);
  expect(frameWith(servers.patched, message)).toEqual(frameWith(servers.published, message));
  expect(memory).toEqual(Buffer.alloc(100, 7));
});

test("proto-loader gives the same encoders and decoders, without descriptions of their types", () => {
  const [patched, published] = [loaders.patched, loaders.published].map(({ fromJSON }) =>
    fromJSON(descriptor, { defaults: true }),
  );
  expect(Object.keys(patched)).toEqual(Object.keys(published));
  expect(Object.values(patched).filter(({ type, fileDescriptorProtos }) => type ?? fileDescriptorProtos[0])).toEqual(
    [],
  );

  const name = "holdfast.wire.Node";
  const node = { id: "sidecar", locality: { zone: "b" }, metadata: { fields: { MESH_ID: { stringValue: "mesh" } } } };
  const bytes = patched[name].serialize(node);
  expect(bytes).toEqual(published[name].serialize(node));
  expect(patched[name].deserialize(bytes)).toEqual(published[name].deserialize(bytes));
  expect(patched[name].deserialize(bytes)).toMatchObject(node);
});
