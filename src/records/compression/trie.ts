interface Node {
  /** The rest of the way to this node, after the byte that chose it, as a range of the dictionary. */
  from: number
  length: number
  /** The phrase that ends here, or -1. */
  phrase: number
  /** By byte. */
  children: (Node | undefined)[] | undefined
}

/** Finds the longest phrase at a position. It runs on every byte of every answer, so it compares four at a time. */
export class Trie {
  /** Where the phrase that `longest` found ends. */
  end = 0
  readonly roots: (Node | undefined)[]

  constructor(
    private readonly words: DataView,
    private readonly starts: Int32Array,
  ) {
    const phrases = Array.from({ length: starts.length - 1 }, (_, index) => index)
    this.roots = this.branch(phrases, 0) ?? []
  }

  /** The index of the longest phrase that the text has at `from`, or -1. */
  longest(text: DataView, from: number, textEnd: number): number {
    const { words } = this
    let found = -1
    let at = from
    let node = this.roots[text.getUint8(at++)]
    while (node !== undefined && at + node.length <= textEnd) {
      const end = at + node.length
      let word = node.from
      for (; at + 4 <= end; at += 4, word += 4) if (text.getInt32(at, true) !== words.getInt32(word, true)) return found
      for (; at < end; at++, word++) if (text.getUint8(at) !== words.getUint8(word)) return found
      if (node.phrase >= 0) {
        found = node.phrase
        this.end = at
      }
      node = at < textEnd ? node.children?.[text.getUint8(at++)] : undefined
    }
    return found
  }

  /** Sorts phrases that agree on `depth` bytes by their next one. */
  private branch(phrases: number[], depth: number): Node['children'] {
    const groups = new Map<number, number[]>()
    for (const phrase of phrases) {
      const byte = this.byteOf(phrase, depth)
      if (byte >= 0 && !groups.get(byte)?.push(phrase)) groups.set(byte, [phrase])
    }
    if (groups.size === 0) return undefined
    const children = new Array<Node | undefined>(depth === 0 ? 256 : Math.max(127, ...groups.keys()) + 1).fill(
      undefined,
    )
    for (const [byte, group] of groups) {
      const first = group[0] as number
      let end = depth + 1
      while (
        this.byteOf(first, end) >= 0 &&
        group.every((other) => this.byteOf(other, end) === this.byteOf(first, end))
      )
        end++
      children[byte] = {
        from: (this.starts[first] as number) + depth + 1,
        length: end - depth - 1,
        phrase: group.find((phrase) => this.byteOf(phrase, end) < 0) ?? -1,
        children: this.branch(group, end),
      }
    }
    return children
  }

  /** -1 past the phrase's end. */
  private byteOf(phrase: number, offset: number): number {
    const at = (this.starts[phrase] as number) + offset
    return at < (this.starts[phrase + 1] as number) - 1 ? this.words.getUint8(at) : -1
  }
}
