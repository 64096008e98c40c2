// Reads protobuf messages in their JSON form. Envoy writes `cluster_name` and istioctl writes `clusterName`, so each
// look-up tries both: renaming a whole dump would be slow, and would damage the keys of its maps. A field that is
// absent or of the wrong type reads as its default, as in protobuf.

export type Message = Readonly<Record<string, unknown>>;

const camelCaseNames = new Map<string, string>();

export function camelCase(name: string): string {
  let converted = camelCaseNames.get(name);
  if (converted === undefined) {
    converted = name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
    camelCaseNames.set(name, converted);
  }
  return converted;
}

export function isMessage(value: unknown): value is Message {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fieldAt(root: unknown, ...path: string[]): unknown {
  let value = root;
  for (const name of path) {
    if (!isMessage(value)) return undefined;
    value = value[name] ?? value[camelCase(name)];
  }
  return value ?? undefined;
}

export function hasField(root: unknown, ...path: string[]): boolean {
  return fieldAt(root, ...path) !== undefined;
}

export function messageAt(root: unknown, ...path: string[]): Message | undefined {
  const value = fieldAt(root, ...path);
  return isMessage(value) ? value : undefined;
}

export function messagesAt(root: unknown, ...path: string[]): Message[] {
  const value = fieldAt(root, ...path);
  return Array.isArray(value) ? value.filter(isMessage) : [];
}

/** YAML that was edited by hand may have lost the quotes around a name such as `9080`. */
function toText(value: unknown): string {
  return typeof value === "string" || typeof value === "number" ? String(value) : "";
}

export function textAt(root: unknown, ...path: string[]): string {
  return toText(fieldAt(root, ...path));
}

export function textsAt(root: unknown, ...path: string[]): string[] {
  const value = fieldAt(root, ...path);
  return Array.isArray(value) ? value.map(toText) : [];
}

/** 64-bit numbers are written as strings. */
export function numberAt(root: unknown, ...path: string[]): number {
  return Number(textAt(root, ...path)) || 0;
}

export function flagAt(root: unknown, ...path: string[]): boolean {
  return fieldAt(root, ...path) === true;
}

/** The value of the field wherever it occurs, at any depth. */
export function findAll(root: unknown, name: string, found: unknown[] = []): unknown[] {
  if (typeof root !== "object" || root === null) return found;
  if (hasField(root, name)) found.push(fieldAt(root, name));
  for (const inner of Object.values(root)) findAll(inner, name, found);
  return found;
}

/** By code unit, as Go sorts. */
export function compareText(left: string, right: string): number {
  if (left === right) return 0;
  return left < right ? -1 : 1;
}
