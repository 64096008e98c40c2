import protobuf from "protobufjs/minimal.js";

// Reads and edits encoded messages in place. Decoding them would cost more, and drop the fields that we do not know.

const LENGTH_DELIMITED = 2;

/** Steps through the string, bytes and message fields of a message. It makes no object for one that is passed over. */
export class Fields {
  /** These four are of the current field. `start` and `end` bound its value. */
  number = 0;
  tagStart = 0;
  start = 0;
  end = 0;
  private readonly bytes: Buffer;
  private readonly reader: protobuf.Reader;
  private nested: Fields | undefined;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.reader = protobuf.Reader.create(bytes);
  }

  get isEmpty(): boolean {
    return this.start === this.end;
  }

  /** Says whether there was another. Throws on bad bytes. */
  next(): boolean {
    const { reader } = this;
    while (reader.pos < reader.len) {
      this.tagStart = reader.pos;
      const tag = reader.uint32();
      this.number = tag >>> 3;
      if (this.number === 0) throw new Error(`field number 0 at offset ${this.tagStart}`);
      if ((tag & 7) === LENGTH_DELIMITED) {
        const length = reader.uint32();
        this.start = reader.pos;
        this.end = reader.skip(length).pos;
        return true;
      }
      reader.skipType(tag & 7);
    }
    return false;
  }

  value(): Buffer {
    return this.bytes.subarray(this.start, this.end);
  }

  text(): string {
    return this.bytes.toString("utf8", this.start, this.end);
  }

  /** The fields of the current field. Each call starts the same object over. */
  inner(): Fields {
    const nested = (this.nested ??= new Fields(this.bytes));
    nested.reader.pos = this.start;
    nested.reader.len = this.end;
    return nested;
  }
}

/** As in any protobuf parser, the last of several wins. An absent field is empty. */
export function bytesField(message: Buffer, wanted: number): Buffer {
  let value: Buffer | undefined;
  for (const field = new Fields(message); field.next();) {
    if (field.number === wanted) value = field.value();
  }
  return value ?? message.subarray(0, 0);
}

export function textField(message: Buffer, wanted: number): string {
  return bytesField(message, wanted).toString();
}

/** Replaces each value of a field with what `replace` makes of it, and keeps all else byte for byte. */
export function mapField(message: Buffer, wanted: number, replace: (value: Buffer) => Uint8Array): Buffer {
  const pieces: Uint8Array[] = [];
  let copiedTo = 0;
  for (const field = new Fields(message); field.next();) {
    if (field.number !== wanted) continue;
    pieces.push(message.subarray(copiedTo, field.tagStart), ...encodeField(wanted, replace(field.value())));
    copiedTo = field.end;
  }
  return Buffer.concat([...pieces, message.subarray(copiedTo)]);
}

export function encodeField(field: number, value: Uint8Array): Uint8Array[] {
  const header = protobuf.Writer.create().uint32((field << 3) | LENGTH_DELIMITED);
  return [header.uint32(value.length).finish(), value];
}
