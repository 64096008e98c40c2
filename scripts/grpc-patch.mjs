// What the bundle changes in the gRPC libraries.
// - grpc-js copies each message whole, once as it comes in and once as it goes out. For a large push, each copy holds
//   up DNS and probes for tens of milliseconds and doubles the memory that it takes.
// - proto-loader describes every type for gRPC's reflection service, which we do not serve. Envoy's start waits for it.
/// <reference lib="es2024.arraybuffer" />
import { readFile } from "node:fs/promises";

/**
 * V8 maps a resizable buffer itself, and unmaps it when it is collected. One from malloc would leave a hole in its
 * heap, which stays resident. This is pasted into grpc-js, so it can use nothing else of this file.
 * @param {number} size
 */
function allocateFrame(size) {
  const isLarge = size > 64 * 1024;
  return isLarge ? Buffer.from(new ArrayBuffer(size, { maxByteLength: size }), 0, size) : Buffer.allocUnsafe(size);
}

/**
 * By file: a piece of code, and what takes its place. A frame is five bytes of header, and then the message.
 * @type {Record<string, [string, string][]>}
 */
const EDITS = {
  // Each piece goes into the frame as it arrives. Otherwise the pieces would also be kept until the next message.
  "grpc-js/build/src/stream-decoder.js": [
    [
      "this.readPartialMessage.push(data.slice(readHead, readHead + toRead));",
      `this.frame ??= (${allocateFrame})(5 + this.readMessageSize);
       data.copy(this.frame, this.frame.length - this.readMessageRemaining, readHead, readHead + toRead);`,
    ],
    [
      "const framedMessage = Buffer.concat(framedMessageBuffers, this.readMessageSize + 5);",
      `const framedMessage = this.frame;
       this.frame = undefined;
       framedMessage.set(this.readCompressFlag, 0);
       framedMessage.set(this.readPartialSize, 1);`,
    ],
  ],
  // A message that is relayed goes out in the frame that it came in, unless that shares its memory with anything else.
  "grpc-js/build/src/server-interceptors.js": [
    [
      "const output = Buffer.allocUnsafe(byteLength + 5);",
      `const hasFrame = messageBuffer.byteOffset === 5 && messageBuffer.buffer.byteLength === byteLength + 5;
       const output = hasFrame ? Buffer.from(messageBuffer.buffer) : Buffer.allocUnsafe(byteLength + 5);`,
    ],
    ["messageBuffer.copy(output, 5);", "if (!hasFrame) messageBuffer.copy(output, 5);"],
  ],
  // A definition is left with its encoder and decoder, and has no `type` or `fileDescriptorProtos`.
  "proto-loader/build/src/index.js": [
    ['const descriptor = require("protobufjs/ext/descriptor");', ""],
    ["const descriptorList = root.toDescriptor('proto3').file;", "const descriptorList = [];"],
    ["const messageDescriptor = message.toDescriptor('proto3');", ""],
    ["type: messageDescriptor.$type.toObject(messageDescriptor, descriptorOptions),", ""],
    ["const enumDescriptor = enumType.toDescriptor('proto3');", ""],
    ["type: enumDescriptor.$type.toObject(enumDescriptor, descriptorOptions),", ""],
    // Only `.proto` files import these, and the bundle reads none.
    ["(0, util_1.addCommonProtos)();", ""],
  ],
};

/**
 * @param {string} path
 * @param {string} source
 * @param {[string, string][]} edits
 */
function applyEdits(path, source, edits) {
  return edits.reduce((text, [code, replacement]) => {
    const parts = text.split(code);
    if (parts.length !== 2) throw new Error(`${path} has changed: see whether it still needs this patch`);
    return parts.join(replacement);
  }, source);
}

/** @type {import("esbuild").Plugin} */
export const grpcPatch = {
  name: "grpc-patch",
  setup(bundler) {
    for (const [file, edits] of Object.entries(EDITS)) {
      bundler.onLoad({ filter: new RegExp(`@grpc/${file}$`) }, async ({ path }) => ({
        contents: applyEdits(path, await readFile(path, "utf8"), edits),
      }));
    }
  },
};
