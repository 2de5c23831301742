import { expect, test } from 'vitest'
import { Wakeups } from '../../dist/keys/wakeups.js'

test('a question that comes while the original waits for its locks is still answered at its end', () => {
  const announced = []
  const instance = 'a'.repeat(16)
  const owner = `${instance}00000001`
  const wakeups = new Wakeups({ announce: (text) => announced.push(text) }, undefined, instance)
  wakeups.opened(owner)
  wakeups.onMessage(`?${owner}`)
  wakeups.opened(owner)
  expect(announced).toEqual([])
  wakeups.closed(owner)
  expect(announced).toEqual([`!${owner}`])
})
