import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decide, judgeResolution, remainsOf, stateOf, supersedes } from '../../dist/keys/machine.js'

const holds = (...args) => fc.assert(fc.property(...args), { seed: 10, numRuns: 3000 })
const LEASE = 10
const either = (...values) => fc.constantFrom(...values)

const record = fc.record({
  format: fc.constant(2),
  state: either('waiting', 'running', 'unknown', 'done'),
  status: either(201, 307),
  owner: either('a', 'b'),
  caller: either('ann', 'bob'),
  fingerprint: either('one', 'two'),
  isStray: fc.boolean(),
  startedAt: fc.nat(3),
  until: fc.nat(100),
})
const reading = fc
  .record({ record, ownerIsAlive: fc.boolean(), now: fc.nat(120) })
  .map((facts) => ({ ...facts, state: stateOf(facts.record, facts.ownerIsAlive, facts.now, LEASE) }))
const arrival = fc.record({
  identity: fc.record({ caller: either('ann', 'bob'), isStray: fc.boolean() }),
  fingerprint: either('one', 'two'),
  route: either({ onUnknown: 'block' }, { onUnknown: 'retry' }, { onUnknown: 'retry', displacesStrays: true }),
  mayWait: fc.boolean(),
})
const circumstances = fc.record({
  isForOtherPath: fc.boolean(),
  redirectsHere: fc.constant(false),
  isOthersStray: fc.boolean(),
})

test('only a claim that was never sent reads as free, and none reads as live without a live owner', () =>
  holds(reading, ({ record, ownerIsAlive, state }) => {
    if (state === 'free') expect(record.state).toBe('waiting')
    if (!ownerIsAlive) expect(state).not.toBeOneOf(['waiting', 'running'])
  }))

test('a request runs in spite of a record only if that never ran, is another operation, or the route allows it', () =>
  holds(arrival, reading, circumstances, (arrival, found, more) => {
    const { kind } = decide(arrival, { ...found, ...more })
    if (kind === 'clear') expect(found.record.state).toBe('waiting')
    if (kind === 'step-around')
      expect([more.isForOtherPath, found.record.caller === arrival.identity.caller]).toEqual([true, false])
    if (kind === 'take-over')
      expect([arrival.route.onUnknown, found.state]).toEqual(['retry', expect.toBeOneOf(['unknown', 'done'])])
    if (kind === 'take-over' && found.state === 'done') expect(arrival.route.displacesStrays).toBe(true)
  }))

test('a replay goes only to the same caller with the same request', () =>
  holds(arrival, reading, circumstances, (arrival, found, more) => {
    const { caller, fingerprint, state } = found.record
    const isRetry = state === 'done' && caller === arrival.identity.caller && fingerprint === arrival.fingerprint
    expect(decide(arrival, { ...found, ...more }).kind !== 'replay' || isRetry).toBe(true)
  }))

test('what a takeover puts back is never free, and never reads as running', () =>
  holds(
    record.filter(({ state }) => state !== 'waiting'),
    fc.boolean(),
    (previous, wasVacated) => {
      expect(stateOf(remainsOf(previous, wasVacated).record, true, 0, LEASE)).toBeOneOf(['unknown', 'done'])
    },
  ))

test('without force, an operator resolves only unknown keys, and releases them only after their deadline', () =>
  holds(either('release', 'complete'), reading, (action, found) => {
    const isAllowed = judgeResolution({ action, force: false, canOpen: true }, found, found.now).kind === 'allow'
    expect(isAllowed).toBe(found.state === 'unknown' && (action === 'complete' || found.record.until <= found.now))
  }))

test('two remembered records never each replace the other', () => {
  const remembered = record.filter(({ state }) => state !== 'waiting')
  holds(remembered, remembered, (a, b) => {
    expect(supersedes(a, b) && supersedes(b, a)).toBe(false)
  })
})
