package expectations

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	stateNames = strings.Fields("creating createUnsure vacant pending inherited deleting deleteUnsure doubted terminating left gone ended")
	eventNames = strings.Fields("nothingNew callSucceeded callUnsure callRefused callMissed cachedLive cachedAfterReceipt cachedTerminating " +
		"cacheDropped readNothing readGone readOtherOwner readTerminating readCached readUnselected readLive expired discarded")
)

// statesIn reads the column From.
func statesIn(from string) []string {
	const open = "createUnsure, vacant, pending, deleteUnsure, doubted, terminating"
	spelledOut := strings.NewReplacer("any", strings.Join(stateNames, ", "), "open, but for inherited", open, "open", open+", inherited")
	return strings.Split(spelledOut.Replace(from), ", ")
}

// The rows are read from the comment in entry.go, so that the two cannot drift apart.
func TestEachRowOfTheTableAndNoOther(t *testing.T) {
	source, err := os.ReadFile("entry.go")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(source), "//\tEvent ")
	rows := regexp.MustCompile(`(?m)^//\t(\w*) {2,}(\S.*?) {2,}(\w+)`).FindAllStringSubmatch(table, -1)
	require.Len(t, rows, 20)
	require.Equal(t, []int{int(ended), int(discarded)}, []int{len(stateNames) - 1, len(eventNames) - 1})

	want, on := map[[2]string]string{}, ""
	for _, row := range rows {
		if row[1] != "" {
			on = row[1]
		}
		require.Contains(t, eventNames, on)
		for _, from := range statesIn(row[2]) {
			require.Contains(t, stateNames, from)
			want[[2]string{from, on}] = row[3]
		}
	}
	for from, fromName := range stateNames {
		for on, eventName := range eventNames {
			to, listed := want[[2]string{fromName, eventName}]
			if !listed {
				to = fromName
			}
			require.Equal(t, state(slices.Index(stateNames, to)), next(state(from), event(on)), "%s on %s", fromName, eventName)
		}
	}
}
