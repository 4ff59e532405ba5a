//go:build e2e

package aws

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/test/plane"
)

const region = "us-east-1"

// cloud is moto, behind a relay that can refuse, fail and delay the provider's calls.
type cloud struct {
	moto  string
	relay *httptest.Server
	// accounts has an *account for each access key.
	accounts sync.Map
	serial   atomic.Int64
}

// account is one test's part of the cloud.
type account struct {
	key, id string
	// given is what a new account already has, such as its default VPC.
	given sets.Set[string]

	mu sync.Mutex
	// faults are by action, or "*" for all.
	faults map[string]fault
}

// fault answers a call in the cloud's place, or reports false to let it through.
type fault func(w http.ResponseWriter, r *http.Request) (answered bool)

func failWith(status int, code, message string) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		// EC2 and the load balancers look for the error at different depths.
		_, _ = fmt.Fprintf(w, "<Response><Errors>%s</Errors>%[1]s</Response>", "<Error><Code>"+code+"</Code><Message>"+message+"</Message></Error>")
		return true
	}
}

var (
	revokedKey = failWith(http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials")
	stillInUse = failWith(http.StatusBadRequest, "DependencyViolation", "The vpc has dependencies and cannot be deleted.")
)

// delayUntil holds each call until the channel is closed, and says on held that one has come.
func delayUntil(released <-chan struct{}, held *atomic.Bool) fault {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		held.Store(true)
		select {
		case <-released:
			return false
		case <-r.Context().Done():
			return true
		}
	}
}

// set gives an action a fault, or with nil takes it away.
func (a *account) set(action string, f fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults[action] = f
}

func (a *account) faultOf(action string) fault {
	a.mu.Lock()
	defer a.mu.Unlock()
	if all := a.faults["*"]; all != nil {
		return all
	}
	return a.faults[action]
}

func startCloud() (*cloud, error) {
	address := plane.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	moto, err := management.Spawn(nil, "moto_server", "--host", host, "--port", port)
	if err != nil {
		return nil, err
	}
	c := &cloud{moto: "http://" + address}
	c.relay = httptest.NewServer(c)
	return c, moto.AwaitOK(http.DefaultClient, c.moto+"/moto-api/")
}

func (c *cloud) newAccount() (*account, error) {
	id := fmt.Sprintf("%012d", c.serial.Add(1))
	a := &account{key: "MADEUP" + id, id: id, faults: map[string]fault{}}
	c.accounts.Store(a.key, a)
	given, err := c.resources(a)
	a.given = sets.New(given...)
	return a, err
}

var (
	accessKey = regexp.MustCompile(`Credential=(\w+)/`)
	dnsName   = regexp.MustCompile(`<DNSName>[^<]*`)
)

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	key := accessKey.FindStringSubmatch(r.Header.Get("Authorization"))
	if err != nil || key == nil {
		revokedKey(w, r)
		return
	}
	found, known := c.accounts.Load(key[1])
	if !known {
		revokedKey(w, r)
		return
	}
	a := found.(*account)
	form, _ := url.ParseQuery(string(body)) // The services that speak JSON have no action here, and get no fault of their own.
	action := form.Get("Action")
	if f := a.faultOf(action); f != nil && f(w, r) {
		return
	}
	status, answer, err := c.call(a, r.Header, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	// AWS answers with an empty list where moto fails, and the provider waits until the load balancer's name resolves.
	if action == "DescribeTargetGroups" && strings.Contains(answer, "TargetGroupNotFound") {
		status, answer = http.StatusOK, "<DescribeTargetGroupsResponse><DescribeTargetGroupsResult><TargetGroups/>"+
			"</DescribeTargetGroupsResult></DescribeTargetGroupsResponse>"
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, dnsName.ReplaceAllString(answer, "<DNSName>localhost"))
}

func (c *cloud) call(a *account, header http.Header, body []byte) (status int, answer string, err error) {
	req, err := http.NewRequest(http.MethodPost, c.moto, bytes.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	maps.Copy(req.Header, header)
	req.Header.Del("Accept-Encoding")
	req.Header.Set("X-Moto-Account-Id", a.id)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

// describe asks moto itself, so that no fault hides what is there.
func (c *cloud) describe(a *account, service, query string) (string, error) {
	header := http.Header{
		"Content-Type":  {"application/x-www-form-urlencoded"},
		"Authorization": {fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/20260101/%s/%s/aws4_request", a.key, region, service)},
	}
	status, answer, err := c.call(a, header, []byte(query))
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: %d %s", query, status, answer)
	}
	return answer, err
}

// resources returns the identifiers of all that has been created in the account, and not deleted.
func (c *cloud) resources(a *account) ([]string, error) {
	const ec2 = "Version=2016-11-15&Action="
	found := sets.New[string]()
	for _, kind := range []struct{ service, query, element string }{
		{"ec2", ec2 + "DescribeInstances&Filter.1.Name=instance-state-name&Filter.1.Value.1=running", "instanceId"},
		{"ec2", ec2 + "DescribeVpcs", "vpcId"},
		{"ec2", ec2 + "DescribeSubnets", "subnetId"},
		{"ec2", ec2 + "DescribeInternetGateways", "internetGatewayId"},
		{"ec2", ec2 + "DescribeNatGateways&Filter.1.Name=state&Filter.1.Value.1=available", "natGatewayId"},
		{"ec2", ec2 + "DescribeAddresses", "publicIp"},
		// A VPC's own route table and security group have no tag, and go with it.
		{"ec2", ec2 + "DescribeRouteTables&Filter.1.Name=tag-key&Filter.1.Value.1=Name", "routeTableId"},
		{"ec2", ec2 + "DescribeSecurityGroups&Filter.1.Name=tag-key&Filter.1.Value.1=Name", "groupId"},
		{"elasticloadbalancing", "Version=2015-12-01&Action=DescribeLoadBalancers", "LoadBalancerArn"},
	} {
		answer, err := c.describe(a, kind.service, kind.query)
		if err != nil {
			return nil, err
		}
		for _, match := range regexp.MustCompile("<"+kind.element+">([^<]+)").FindAllStringSubmatch(answer, -1) {
			found.Insert(match[1])
		}
	}
	return sets.List(found.Difference(a.given)), nil
}

// image returns one that moto knows.
func (c *cloud) image(a *account) (string, error) {
	answer, err := c.describe(a, "ec2", "Version=2016-11-15&Action=DescribeImages")
	return regexp.MustCompile(`ami-\w+`).FindString(answer), err
}
