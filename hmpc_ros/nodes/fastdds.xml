<?xml version="1.0" encoding="UTF-8"?>
<!-- By default a participant announces itself every 3 s, and a node that starts a moment late waits that long for its
     peers. dds.py may add to it. Your own FASTRTPS_DEFAULT_PROFILES_FILE takes this file's place. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="hmpc_ros" is_default_profile="true">
    <rtps>
      <!-- A thousand markers overflow the default of 208 kB, and the states behind them are lost too. -->
      <listenSocketBufferSize>4194304</listenSocketBufferSize>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
          <initialAnnouncements>
            <count>20</count>
            <period><sec>0</sec><nanosec>200000000</nanosec></period>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
