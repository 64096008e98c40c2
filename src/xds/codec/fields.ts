import protobuf from "protobufjs";

// Reads and edits encoded messages in place. Decoding them would cost more, and drop the fields that we do not know.

const LENGTH_DELIMITED = 2;

/** Calls `visit` for each string, bytes or message field, with where its value starts and ends. Throws on bad bytes. */
export function eachField(
  message: Buffer,
  visit: (field: number, start: number, end: number, tagStart: number) => void,
): void {
  const reader = protobuf.Reader.create(message);
  while (reader.pos < reader.len) {
    const tagStart = reader.pos;
    const tag = reader.uint32();
    if (tag >>> 3 === 0) throw new Error(`field number 0 at offset ${tagStart}`);
    if ((tag & 7) === LENGTH_DELIMITED) {
      const length = reader.uint32();
      const start = reader.pos;
      reader.skip(length);
      visit(tag >>> 3, start, start + length, tagStart);
    } else {
      reader.skipType(tag & 7);
    }
  }
}

/** As in any protobuf parser, the last of several wins. An absent field is empty. */
export function bytesField(message: Buffer, wanted: number): Buffer {
  let [from, to] = [0, 0];
  eachField(message, (field, start, end) => {
    if (field === wanted) [from, to] = [start, end];
  });
  return message.subarray(from, to);
}

export function textField(message: Buffer, wanted: number): string {
  return bytesField(message, wanted).toString();
}

/** Replaces each value of a field with what `replace` makes of it, and keeps all else byte for byte. */
export function mapField(message: Buffer, wanted: number, replace: (value: Buffer) => Uint8Array): Buffer {
  const pieces: Uint8Array[] = [];
  let copiedTo = 0;
  eachField(message, (field, start, end, tagStart) => {
    if (field !== wanted) return;
    pieces.push(message.subarray(copiedTo, tagStart), ...encodeField(field, replace(message.subarray(start, end))));
    copiedTo = end;
  });
  return Buffer.concat([...pieces, message.subarray(copiedTo)]);
}

export function encodeField(field: number, value: Uint8Array): Uint8Array[] {
  const header = protobuf.Writer.create().uint32((field << 3) | LENGTH_DELIMITED);
  return [header.uint32(value.length).finish(), value];
}
