/** The first two characters of a name are its hash tag, so a Cluster uses about 256 slots. */
export function toKey(prefix: string, name: string): string {
  return `${prefix}:{${name.slice(0, 2)}}${name.slice(2)}`
}

export function toName(key: string): string {
  const open = key.indexOf('{')
  return key.slice(open + 1, open + 3) + key.slice(open + 4)
}

/** A guard holds the key of its entry. */
export function holderIn(prefix: string, bytes: Buffer): string | undefined {
  const text = bytes.length < 128 ? bytes.toString('latin1') : ''
  return text.startsWith(`${prefix}:{`) ? toName(text) : undefined
}

export function channelOf(prefix: string): string {
  return `${prefix}:wake`
}
