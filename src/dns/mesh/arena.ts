const FIRST_BYTES = 4096;

/** Bytes that are only ever appended to. They live outside the JavaScript heap, and cost the collector nothing. */
export class Arena {
  /** Replaced when it grows, so read it after each {@link reserve}. */
  bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);
  private used = 0;

  /** Gives the offset of `length` new bytes. */
  reserve(length: number): number {
    const offset = this.used;
    this.used += length;
    if (this.used > this.bytes.length) {
      // The pages that are never written are never resident, so the spare half is close to free.
      const larger = Buffer.allocUnsafeSlow(this.used * 2);
      this.bytes.copy(larger, 0, 0, offset);
      this.bytes = larger;
    }
    return offset;
  }
}
