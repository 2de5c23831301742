import { randomUUID } from 'node:crypto'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { answer, expectOutcome, outcome, settled, useRig } from '../support/rig.js'
import { reset, STORES } from '../support/scene.js'

/** What the upstream may do with a request that it holds: what the client sees, and the state that the key is left in. */
const ENDINGS = {
  created: { handler: (run, res) => res.writeHead(201).end(`run ${run.number}`), seen: '201', state: 'stored' },
  failed: { handler: (run, res) => res.writeHead(500).end(`run ${run.number}`), seen: '500', state: 'stored' },
  refused: { handler: answer(429), seen: '429', state: 'free' },
  shed: { handler: answer(503, { 'retry-after': '1' }), seen: '503', state: 'unknown' },
  ambiguous: { handler: answer(504), seen: '504', state: 'unknown' },
  lost: { handler: reset, seen: '502 outcome-unknown', state: 'unknown' },
  oversized: { handler: answer(200, {}, 'x'.repeat(2048)), seen: '200', state: 'done' },
}

const REFUSALS = { running: '409 in-progress', unknown: '502 outcome-unknown', done: '410 response-unavailable' }

/** The outcomes that the rules allow for a request, or none if it has to run. */
function predict(records, { caller, amount }, { onUnknown }) {
  const own = records.find((record) => record.caller === caller)
  if (!own) return records.length > 0 ? ['422 caller-mismatch'] : []
  if (own.amount !== amount) return ['422 key-reused']
  if (own.state === 'stored') return [`${own.response.status} replayed`]
  return own.state === 'unknown' && onUnknown === 'retry' ? [] : [REFUSALS[own.state]]
}

// Mostly the same caller and amount, so that a history is mostly retries.
const mostly = (usual, other) => fc.constantFrom(usual, usual, usual, other)
const step = fc.oneof(
  {
    weight: 3,
    arbitrary: fc.record({ caller: mostly('one', 'two'), amount: mostly(1, 2), via: fc.constantFrom('a', 'b') }),
  },
  { weight: 2, arbitrary: fc.record({ ending: fc.constantFrom(...Object.keys(ENDINGS)), which: fc.nat(1) }) },
)
const history = fc.record({
  uuid: fc.boolean(),
  onUnknown: fc.constantFrom('block', 'retry'),
  steps: fc.array(step, { minLength: 4, maxLength: 20, size: 'max' }),
})

describe.each(STORES)('the state machine of a key on %s', (store) => {
  const rig = useRig(store, {
    defaults: { maxStoredResponse: '1KiB' },
    routes: [{ match: 'POST /retry', onUnknown: 'retry' }],
  })

  async function play({ steps, ...settings }, covered) {
    const key = settings.uuid ? randomUUID() : `order-${Math.random()}`
    const request = ({ caller, amount }) => [
      `/${settings.onUnknown}`,
      key,
      { headers: { authorization: caller }, body: { amount } },
    ]
    let records = []
    let runs = 0

    async function post({ via, ...who }) {
      const allowed = predict(records, who, settings)
      const own = records.find((record) => record.caller === who.caller)
      const [path, , options] = request(who)
      if (allowed.length === 0) {
        const held = await rig.begin(path, key, { ...options, via: rig[via] })
        records = [...records.filter((record) => record !== own), { ...who, state: 'running', held, takeover: !!own }]
        runs++
        return covered.add(own ? 'takeover' : 'run')
      }
      const response = await rig[via].post(path, key, options)
      expect(allowed).toContain(outcome(response))
      if (response.replayed) expect(response.text).toBe(own.response.text)
      covered.add(response.code ?? 'replay')
    }

    async function end(record, { handler, seen, state }) {
      record.response = await expectOutcome(record.held.finish(handler), seen)
      record.state = state === 'free' && record.takeover ? 'unknown' : state
      if (state === 'done') await settled(rig.a, ...request(record))
      records = records.filter((other) => other.state !== 'free')
    }

    const running = () => records.filter((record) => record.state === 'running')
    for (const { ending, which, ...who } of steps) {
      if (!ending) await post(who)
      else if (running().length > 0) await end(running()[which % running().length], ENDINGS[ending])
    }
    for (const record of running()) await end(record, ENDINGS.created)
    expect(rig.upstream.count(key)).toBe(runs)
  }

  test('generated histories of requests and upstream outcomes follow the model', async () => {
    const covered = new Set()
    await fc.assert(
      fc.asyncProperty(history, (generated) => play(generated, covered)),
      { seed: 20_240_601, numRuns: 60 },
    )
    const refusals = ['in-progress', 'outcome-unknown', 'response-unavailable', 'key-reused', 'caller-mismatch']
    expect(covered).toEqual(new Set(['run', 'takeover', 'replay', ...refusals]))
  })
})
