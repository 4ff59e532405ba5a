// Command vcsim simulates a vCenter over plain HTTP, at the address that is its one argument. GET /vms lists the UUID of
// each VM that has been cloned from the template.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator" // The provider logs in to the REST API too.
	"github.com/vmware/govmomi/vim25/types"
)

func main() {
	model := simulator.VPX()
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	model.Service.Listen = &url.URL{Host: os.Args[1]}
	model.Service.RegisterEndpoints = true
	model.Service.HandleFunc("/vms", func(w http.ResponseWriter, _ *http.Request) {
		eachClone(model, func(_ *simulator.Context, vm *simulator.VirtualMachine) { _, _ = fmt.Fprintln(w, vm.Config.Uuid) })
	})
	model.Service.NewServer()
	for range time.Tick(200 * time.Millisecond) {
		eachClone(model, giveAddress)
	}
}

// eachClone leaves out the VMs that the simulator starts with, which are named after its datacenter.
func eachClone(model *simulator.Model, visit func(*simulator.Context, *simulator.VirtualMachine)) {
	ctx := &simulator.Context{Map: model.Map()}
	for _, entity := range ctx.Map.All("VirtualMachine") {
		if vm, isVM := entity.(*simulator.VirtualMachine); isVM && !strings.HasPrefix(vm.Name, "DC0_") {
			ctx.WithLock(vm, func() { visit(ctx, vm) })
		}
	}
}

// giveAddress does what DHCP would, as the provider waits for an address. Nothing ever dials it.
func giveAddress(ctx *simulator.Context, vm *simulator.VirtualMachine) {
	const address = "192.0.2.10"
	if vm.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn || vm.Guest.IpAddress != "" {
		return
	}
	var cards []types.GuestNicInfo
	for _, device := range vm.Config.Hardware.Device {
		if card, isCard := device.(types.BaseVirtualEthernetCard); isCard {
			cards = append(cards, types.GuestNicInfo{
				MacAddress: card.GetVirtualEthernetCard().MacAddress, Network: "VM Network", Connected: true, IpAddress: []string{address},
				IpConfig: &types.NetIpConfigInfo{IpAddress: []types.NetIpConfigInfoIpAddress{{IpAddress: address}}},
			})
		}
	}
	ctx.Update(vm, []types.PropertyChange{{Name: "guest.net", Val: cards}, {Name: "guest.ipAddress", Val: address}})
}
