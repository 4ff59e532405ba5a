//go:build e2e

package vsphere

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/e2e/tenant"
	"github.com/topology-guard/topology-guard/test/plane"
)

// vCenter is one test's simulator, behind a relay that checks the password and can hold a power-off.
type vCenter struct {
	t         *testing.T
	simulator *url.URL
	relay     *httptest.Server

	mu       sync.Mutex
	password string
	// sessions has the password that was in force when each session was first seen.
	sessions map[string]string
	// poweringOff is closed when a power-off may go on.
	poweringOff chan struct{}
	// powerOffs counts those that have been asked for.
	powerOffs atomic.Int32
}

func startVCenter(t *testing.T) *vCenter {
	v := &vCenter{t: t, simulator: &url.URL{Scheme: "http", Host: plane.FreeAddress()}, password: tenant.Secret, sessions: map[string]string{}}
	process, err := source.Spawn(nil, "vcsim", v.simulator.Host)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	require.NoError(t, process.AwaitOK(http.DefaultClient, v.simulator.String()+"/vms"))
	v.relay = httptest.NewTLSServer(v)
	t.Cleanup(func() { _ = v.relay.Listener.Close() }) // Close would wait for the provider's long polls.
	return v
}

// setPassword also ends the sessions that were opened with another.
func (v *vCenter) setPassword(password string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.password = password
}

// holdPowerOff keeps each power-off waiting until the result is called.
func (v *vCenter) holdPowerOff() (resume func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	held := make(chan struct{})
	v.poweringOff = held
	resume = sync.OnceFunc(func() { close(held) })
	v.t.Cleanup(resume)
	return resume
}

// invalidLogin is vCenter's answer. The simulator's own has other words.
const invalidLogin = `<?xml version="1.0" encoding="UTF-8"?>
<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><Body><Fault>
<faultcode>ServerFaultCode</faultcode><faultstring>Cannot complete login due to an incorrect user name or password.</faultstring>
<detail><InvalidLoginFault xmlns="urn:vim25" xsi:type="InvalidLogin"/></detail></Fault></Body></Envelope>`

func (v *vCenter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	v.mu.Lock()
	password, held, session := v.password, v.poweringOff, r.Header.Get("Cookie")
	v.sessions[session] = cmp.Or(v.sessions[session], password)
	if v.sessions[session] != password {
		r.Header.Del("Cookie")
	}
	v.mu.Unlock()
	if bytes.Contains(body, []byte("<Login ")) && !bytes.Contains(body, []byte("<password>"+password+"<")) {
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, invalidLogin)
		return
	}
	if held != nil && bytes.Contains(body, []byte("<PowerOffVM_Task")) {
		v.powerOffs.Add(1)
		<-held
	}
	proxy := httputil.NewSingleHostReverseProxy(v.simulator)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ServeHTTP(w, r)
}

// vms asks the simulator itself for the UUIDs of those that the provider has made.
func (v *vCenter) vms() []string {
	v.t.Helper()
	response, err := http.Get(v.simulator.String() + "/vms")
	require.NoError(v.t, err)
	defer func() { _ = response.Body.Close() }()
	list, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	return strings.Fields(string(list))
}
