export type FieldPath = readonly (string | number)[];

export interface Place {
  readonly file: string;
  readonly line?: number;
  /** Such as `VirtualService default/reviews`. */
  readonly object?: string;
  /** Such as `spec.http[0].route`. */
  readonly field?: string;
}

/** Something to tell the author of a file. */
export interface Finding extends Place {
  /** An error keeps its file out of force. `NC` and `UH` are the response flags that requests will fail with. */
  readonly level: "error" | "warning" | "NC" | "UH";
  /** The cause and the remedy. */
  readonly message: string;
}

/** Where a field of one object was written. */
export type Locate = (path: FieldPath) => Place;

export const isError = ({ level }: Finding): boolean => level === "error";

export function formatPath(path: FieldPath): string {
  return path.map((step, index) => (typeof step === "number" ? `[${step}]` : index ? `.${step}` : step)).join("");
}

export function formatPlace({ file, line }: Place): string {
  return line === undefined ? file : `${file}:${line}`;
}

/** In the `file:line:` form that editors and CI annotate. */
export function formatFinding(finding: Finding): string {
  const { level, object, field, message } = finding;
  const label = level === "NC" || level === "UH" ? `503 ${level}` : level;
  return [formatPlace(finding), label, object, field, message].filter(Boolean).join(": ");
}
