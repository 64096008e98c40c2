import protobuf from "protobufjs/minimal.js";

// Edits of an encoded message that leave every other field as it was, known to us or not.

/** Each is a message by itself, with that one field. */
export function splitFields(message: Uint8Array): Uint8Array[] {
  const reader = protobuf.Reader.create(message);
  const fields: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    const start = reader.pos;
    reader.skipType(reader.uint32() & 7);
    fields.push(message.subarray(start, reader.pos));
  }
  return fields;
}

function numberOf(field: Uint8Array): number {
  return protobuf.Reader.create(field).uint32() >>> 3;
}

function isEmpty(field: Uint8Array): boolean {
  const reader = protobuf.Reader.create(field);
  reader.uint32();
  return reader.bytes().length === 0;
}

/** Puts the fields of `patch`, which are all length-delimited, in place of their namesakes. An empty one removes. */
export function overwrite(message: Uint8Array, patch: Uint8Array): Buffer {
  const replacements = splitFields(patch);
  const replaced = new Set(replacements.map(numberOf));
  const kept = splitFields(message).filter((field) => !replaced.has(numberOf(field)));
  return Buffer.concat([...kept, ...replacements.filter((field) => !isEmpty(field))]);
}
