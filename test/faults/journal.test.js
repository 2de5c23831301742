import { expect, test } from 'vitest'
import { Journal } from '../../dist/keys/recovery/journal.js'

const nameOf = (number) => number.toString(16).padStart(24, '0')

test.each([40, 700, 70_000])('of 300,000 records of %i bytes, the last 100,000 stay, in bounded memory', (size) => {
  const journal = new Journal()
  const record = Buffer.alloc(size, 'r')
  for (let n = 1; n <= 300_000; n++)
    journal.add({
      names: [nameOf(n), nameOf(0)],
      bytes: record,
      followsRelease: false,
      expiresAt: n + 0.5,
      startedAt: n,
    })

  const entries = [...journal.newestFirst()]
  const isRight = ({ names, bytes, isWhole, expiresAt, startedAt }, i) =>
    startedAt === 300_000 - i &&
    expiresAt === startedAt + 0.5 &&
    names.join() === [nameOf(startedAt), nameOf(0)].join() &&
    bytes.length === (isWhole ? size : Math.min(size, 52))
  expect(entries.length).toBeGreaterThanOrEqual(100_000)
  expect(entries.every(isRight)).toBe(true)
  expect(journal.droppedUntil).toBe(entries.at(-1).startedAt - 1)
  const pages = new Set(entries.map(({ bytes }) => bytes.buffer))
  expect([...pages].reduce((sum, page) => sum + page.byteLength, 0)).toBeLessThan(36 * 2 ** 20)
})
