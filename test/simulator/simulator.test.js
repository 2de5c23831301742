import { expect, test } from 'vitest'
import { play } from './history.js'

test('600 seeded histories keep every promise, and stage every kind of fault and outcome', async () => {
  const counts = new Map()
  for (let seed = 1; seed <= 600; seed++) expect(await play(seed, counts), `seed ${seed}`).toEqual([])
  expect([...counts.keys()].filter((name) => name.startsWith('fault: '))).toHaveLength(8)
  const outcomes = `executed replayed released ambiguous in-progress resource-busy outcome-unknown caller-mismatch
    response-unavailable store-unavailable upstream-timeout upstream-unreachable`.split(/\s+/)
  expect([...counts.keys()]).toEqual(expect.arrayContaining([...outcomes, 'operator: completed', 'operator: released']))
})

test('a seed replays its history exactly', async () => {
  async function traceOf(seed) {
    const lines = []
    await play(seed, new Map(), (line) => lines.push(line))
    return lines
  }
  for (let seed = 1; seed <= 20; seed++) {
    const first = await traceOf(seed)
    expect(await traceOf(seed + 1)).not.toEqual(first)
    expect(await traceOf(seed)).toEqual(first)
  }
})
