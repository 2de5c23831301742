/** The last `limit` items that were added. */
export class Recent<T> {
  private readonly items: T[] = []
  private added = 0

  constructor(private readonly limit: number) {}

  add(item: T): void {
    this.items[this.added++ % this.limit] = item
  }

  /** A copy, in no order. */
  all(): T[] {
    return [...this.items]
  }
}
