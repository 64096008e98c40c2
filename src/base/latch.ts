/** Something that happens once, which can be awaited before or after. */
export class Latch {
  release: () => void = () => undefined;
  readonly released = new Promise<void>((resolve) => (this.release = resolve));
}
