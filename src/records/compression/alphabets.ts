// Part of the stored format: a change here makes released records unreadable.

export const END = 256
/** Followed by the byte itself, for one that the alphabet lacks. */
export const ESCAPE = 257
export const LONGEST_CODE = 10

/** A prefix code for one kind of value. Entries hold a code or a symbol, shifted left by 5, and its length. */
export interface Alphabet {
  codeOf: Uint32Array
  /** Indexed by the next LONGEST_CODE bits. */
  symbolAt: Uint16Array
}

const range = (first: number, last: number): string =>
  String.fromCharCode(...Array.from({ length: last - first + 1 }, (_, i) => first + i))
const [$END, $ESCAPE] = [String.fromCharCode(END), String.fromCharCode(ESCAPE)]
const [DIGITS, UPPER, LOWER] = [range(48, 57), range(65, 90), range(97, 122)]

/** The symbols of each code length, in bits. */
const LENGTHS: Record<number, string>[] = [
  // Numbers and times
  { 3: '012', 4: `3456789${$END}`, 5: '-:', 6: '. ', 7: `TZ+${$ESCAPE}` },
  // Hex and UUIDs
  { 4: `${DIGITS}abcd`, 5: 'ef-', 6: $END + $ESCAPE },
  // Prose, names and addresses
  {
    3: ' ',
    4: 'etaoi',
    5: 'nsrhl',
    6: `dcumpgywfb.${$END}${$ESCAPE}`,
    7: 'vk,-012@/',
    8: '3456789xjz_SAMTC:"',
    9: "BDEFGHIJKLNOPRUVWY'q",
  },
  // Base 62 and base 64
  { 6: DIGITS + UPPER + LOWER, 7: $END + $ESCAPE, 8: '-_+/' },
  // Upper-case codes and ULIDs
  { 5: `${DIGITS}ABCDEFGHKMNPRST`, 6: `IJLOQUVWXYZ-${$END}`, 7: ` ${$ESCAPE}` },
  // Other scripts, in UTF-8
  {
    3: $ESCAPE,
    4: ' \xd0',
    5: `\xd1\xe3${$END}`,
    7: range(0x80, 0x8f),
    8: range(0x90, 0xcf) + range(0xd2, 0xe2) + range(0xe4, 0xf4),
  },
]

export const ALPHABETS: Alphabet[] = LENGTHS.map((lengths) => {
  const codeOf = new Uint32Array(ESCAPE + 1)
  const symbolAt = new Uint16Array(2 ** LONGEST_CODE)
  let next = 0
  for (const [bits, symbols] of Object.entries(lengths)) {
    const span = 2 ** (LONGEST_CODE - Number(bits))
    for (const char of symbols) {
      codeOf[char.charCodeAt(0)] = ((next / span) << 5) | Number(bits)
      symbolAt.fill((char.charCodeAt(0) << 5) | Number(bits), next, next + span)
      next += span
    }
  }
  const prefix = codeOf[ESCAPE] as number
  for (let byte = 0; byte < 256; byte++) codeOf[byte] ||= ((((prefix >>> 5) << 8) | byte) << 5) | ((prefix & 31) + 8)
  return { codeOf, symbolAt }
})

/** Two numbers for each byte: its code lengths in the first three alphabets and in the last three, ten bits apart. */
export const PRICES = Int32Array.from({ length: 512 }, (_, i) =>
  ALPHABETS.slice(3 * (i % 2), 3 * (i % 2) + 3).reduce(
    (sum, { codeOf }, n) => sum | (((codeOf[i >> 1] as number) & 31) << (10 * n)),
    0,
  ),
)
