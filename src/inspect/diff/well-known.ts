// The short forms of protobuf's own types: https://protobuf.dev/programming-guides/json/
import type { Json, JsonObject } from "../../wire/standard.ts";

function duration({ seconds = 0, nanos = 0 }: JsonObject): Json {
  const [whole, fraction] = [Number(seconds), Number(nanos)];
  const decimals = `.${String(Math.abs(fraction)).padStart(9, "0")}`.replace(/\.?0+$/, "");
  return `${whole < 0 || fraction < 0 ? "-" : ""}${Math.abs(whole)}${decimals}s`;
}

function wrapper(whenEmpty: Json): (message: JsonObject) => Json {
  return ({ value = whenEmpty }) => value;
}

const SHORT_FORMS = new Map<string, (message: JsonObject) => Json>([
  ["Duration", duration],
  ["Struct", ({ fields = {} }) => fields],
  ["ListValue", ({ values = [] }) => values],
  ["Value", (message) => ("nullValue" in message ? null : (Object.values(message)[0] ?? null))],
  ["BoolValue", wrapper(false)],
  ...["String", "Bytes"].map((name) => [`${name}Value`, wrapper("")] as const),
  ...["Double", "Float", "Int32", "Int64", "UInt32", "UInt64"].map((name) => [`${name}Value`, wrapper(0)] as const),
]);

/** `name` is that of a message in `google.protobuf`. */
export function shortForm(name: string, message: JsonObject): Json {
  const shorten = SHORT_FORMS.get(name);
  return shorten ? shorten(message) : message;
}
