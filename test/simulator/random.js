/** Quick random choices that depend only on the seed. The generator is SplitMix32. */
export function randomFrom(seed) {
  let state = Math.imul(seed ^ 0x5bd1e995, 0x2545f491)
  function fraction() {
    state = (state + 0x9e3779b9) | 0
    let bits = Math.imul(state ^ (state >>> 16), 0x21f0aaad)
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97)
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32
  }
  const between = (low, high) => low + Math.floor(fraction() * (high - low + 1))
  return {
    between,
    chance: (probability) => fraction() < probability,
    pick: (list) => list[between(0, list.length - 1)],
    bytes: (length) => Buffer.from(Array.from({ length }, () => between(0, 255))),
  }
}
